"""A folder's table: one line of JSON a photo, which any number of processes add to."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.atomic import check_writable, replacing

Row = dict[str, Any]

FORMAT = 1
COLUMNS = (
    *("format", "path", "status", "error", "probe", "method", "seed", "confidence"),
    *("key_direction", "key_irradiance", "key_diameter_degrees", "sh_total"),
    *("fov_degrees", "pitch_degrees", "roll_degrees", "sha256", "job", "folder_stamp", "photo_stamp", "outputs_stamp"),
)


class Table:
    """Rows are only ever appended, so a path's last row is the one that counts until `tidy` drops the others."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "chromeball.jsonl"

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self._lines() if row)

    def check_writable(self) -> None:
        check_writable(self.path)
        require(not self.path.exists() or os.access(self.path, os.W_OK), f"{self.path}: is read-only")

    def add(self, rows: Sequence[Row]) -> None:
        """All of them, or none."""
        blank = dict.fromkeys(COLUMNS) | {"format": FORMAT}
        text = "".join(json.dumps(blank | row, separators=(",", ":")) + "\n" for row in rows).encode()
        with self._locked(), self.path.open("a+b", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(end - 1, 0))
            text = text if file.read(1) in (b"", b"\n") else b"\n" + text  # a writer was killed in mid-line
            try:
                while text:
                    text = text[file.write(text) :]
            except OSError:
                file.truncate(end)
                raise

    def tidy(self) -> None:
        """Leaves one row a path, and no broken line."""
        if not self._surplus():
            return
        with self._locked():
            surplus = self._surplus()
            with replacing(self.path) as partial, partial.open("wb") as file, self.path.open("rb") as old:
                file.writelines(line for number, line in enumerate(old) if number not in surplus)

    def _surplus(self) -> set[int]:
        latest, surplus = dict[str, int](), set()
        for number, row in self._lines():
            if row is None or row["path"] in latest:
                surplus.add(latest[row["path"]] if row else number)
            if row:
                latest[row["path"]] = number
        return surplus

    def _lines(self) -> Iterator[tuple[int, Row | None]]:
        try:
            with suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
                require(
                    b'{"format":'.startswith(file.readline(10).rstrip(b"\n")),
                    f"{self.path}: already exists and is not chromeball's table; move it, or use another -o",
                )
                file.seek(0)
                yield from enumerate(map(self._parsed, file))
        except OSError as error:
            raise ChromeballError(f"{self.path}: cannot be read: {cause(error)}") from error

    def _parsed(self, line: bytes) -> Row | None:
        try:
            row = json.loads(line)
            newer = row["format"] > FORMAT
        except (ValueError, KeyError, TypeError):
            return None
        require(not newer, f"{self.path}: was written by a newer chromeball; upgrade to add to it")
        require(row.keys() >= set(COLUMNS), f"{self.path}: was edited, and lacks columns; move it, or use another -o")
        return row

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with FileLock(self.path.with_name(".chromeball.lock")):
                yield
        except OSError as error:
            raise ChromeballError(f"{self.path}: cannot be written: {cause(error)}") from error
