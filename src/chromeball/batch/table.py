"""A folder's table: one line of JSON a photo, which any number of processes add to."""

import codecs
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.atomic import check_writable, explain_write_failure, is_read_only, replacing
from chromeball.files.numbering import reserve_number
from chromeball.probe.lighting import summarise
from chromeball.probe.probe import Probe
from chromeball.progress import log

Row = dict[str, Any]

FORMAT = 1
COLUMNS = (
    *("format", "path", "status", "error", "probe", "method", "seed", "confidence"),
    *("key_direction", "key_irradiance", "key_diameter_degrees", "sh_total"),
    *("fov_degrees", "pitch_degrees", "roll_degrees", "sha256", "job", "folder_stamp", "photo_stamp", "outputs_stamp"),
)
_BLANK: Row = dict.fromkeys(COLUMNS) | {"format": FORMAT}
_ROW_START = b'{"format":'


class Table:
    """Rows are only ever appended, so a path's last row is the one that counts until `tidy` takes out the others."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "chromeball.jsonl"

    def __iter__(self) -> Iterator[Row]:
        return (row for _, row in self._lines() if row)

    def check_writable(self) -> None:
        check_writable(self.path)
        require(not (self.path.exists() and is_read_only(self.path)), f"{self.path}: is read-only")

    def is_writable(self) -> bool:
        with suppress(ChromeballError):
            self.check_writable()
            return True
        return False

    def add(self, rows: Sequence[Row]) -> None:
        """All of them, or none."""
        text = b"".join(map(_line, rows))
        with self._locked(), self.path.open("a+b", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(end - 1, 0))
            if file.read(1) not in (b"", b"\n"):  # a writer was killed in mid-line, or an editor left it so
                text = b"\n" + text
            try:
                while text:
                    written = file.write(text)
                    text = text[written:]
            except OSError:
                file.truncate(end)
                raise

    def tidy(self, force: bool = False) -> None:
        """Leaves one row a path, and no broken line.

        Without `force`, good rows that gave way to another photo or other settings move to a numbered table.
        """
        if not self._surplus() or not self.is_writable():
            return
        with self._locked():
            surplus = self._surplus()
            earlier = set() if force else {number for number, is_result in surplus.items() if is_result}
            if earlier:
                self._set_aside(earlier)
            with replacing(self.path) as partial, partial.open("wb") as file:
                file.writelines(line for number, line in self._raw_lines() if number not in surplus)

    def _surplus(self) -> dict[int, bool]:
        """The numbers of the lines that do not count, each with whether it holds a result that its successor lacks."""
        latest: dict[str, tuple[int, int | None]] = {}
        surplus: dict[int, bool] = {}
        for number, row in self._lines():
            if row is None:
                surplus[number] = False
                continue
            result = hash((row["sha256"], row["job"])) if row["status"] == "ok" else None
            if row["path"] in latest:
                earlier_number, earlier_result = latest[row["path"]]
                surplus[earlier_number] = earlier_result not in (None, result)
            latest[row["path"]] = number, result
        return surplus

    def _set_aside(self, numbers: set[int]) -> None:
        """Their `probe` is left out, since that name now belongs to the new result."""
        path = reserve_number([self.path], self.path.stem)[self.path]
        with replacing(path) as partial, partial.open("wb") as file:
            rows = (row for number, row in self._lines() if row and number in numbers)
            file.writelines(_line(row | {"probe": None, "outputs_stamp": None}) for row in rows)
        count = "1 earlier, different row is" if len(numbers) == 1 else f"{len(numbers):,} earlier, different rows are"
        log.warning("%s: %s now in %s", self.path, count, path.name)

    def _raw_lines(self) -> Iterator[tuple[int, bytes]]:
        try:
            with suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    yield number, line.removeprefix(codecs.BOM_UTF8)
        except OSError as error:
            raise ChromeballError(f"{self.path}: cannot be read: {cause(error)}") from error

    def _lines(self) -> Iterator[tuple[int, Row | None]]:
        """None stands for a line that is blank, or that a killed writer cut short."""
        return ((number, self._parsed(number, line)) for number, line in self._raw_lines())

    def _parsed(self, number: int, line: bytes) -> Row | None:
        try:
            row = json.loads(line.decode())
            newer = row["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            if _is_cut_short(line):
                return None
            raise ChromeballError(
                f"{self.path}: line {number} is not chromeball's: a row is one line of JSON in UTF-8; "
                "mend or move the file, or use another -o"
            ) from error
        if newer:
            raise ChromeballError(f"{self.path}: was written by a newer chromeball; upgrade to add to it")
        if not (isinstance(row.get("path"), str) and "status" in row):
            raise ChromeballError(f"{self.path}: line {number} was edited, and lacks its path or status; mend it")
        return _BLANK | row  # some programs leave out what is null

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with explain_write_failure(self.path), FileLock(self.path.with_name(".chromeball.lock")):
            yield


def light_columns(probe: Probe) -> Row:
    """What a row says of its probe."""
    key, sh_total = summarise(probe)
    record, camera = probe.record, probe.camera
    return {
        "method": record.method,
        "seed": record.seed,
        "confidence": record.confidence,
        "key_direction": key and _rounded(key.direction),
        "key_irradiance": key and _rounded(key.irradiance),
        "key_diameter_degrees": key and round(key.angular_diameter_degrees, 3),
        "sh_total": list(map(_rounded, sh_total)),
        "fov_degrees": camera.fov_degrees,
        "pitch_degrees": camera.pitch_degrees,
        "roll_degrees": camera.roll_degrees,
        "sha256": record.sha256,
    }


def _is_cut_short(line: bytes) -> bool:
    """Whether it is blank or the start of a row, and so may be dropped. A row that is whole but mistyped may not."""
    text = line.strip(b"\0\r\n\t ")  # a crash can leave zeros
    starts_a_row = text != b"{" and _ROW_START.startswith(text[: len(_ROW_START)])
    return starts_a_row and not text.endswith((b"}", b"},"))


def _line(row: Row) -> bytes:
    return json.dumps(_BLANK | row, separators=(",", ":")).encode() + b"\n"


def _rounded(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
