"""A run's folder: its settings, its checkpoint and its log of losses."""

import os
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from PIL import Image

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.atomic import check_writable, explain_write_failure, is_read_only, replacing
from chromeball.files.outputs import FileKept, Status, save_png, status_of
from chromeball.progress import log
from chromeball.training.dataset import MANIFEST
from chromeball.training.records import FORMAT, differences, read_record, remove_partials, write_record


class Run:
    def __init__(self, folder: Path, settings: Mapping[str, Any], data: str, outputs: Sequence[str]) -> None:
        self.folder, self.settings, self.data, self.outputs = folder, settings, data, outputs
        self.record, self.checkpoint, self.log = folder / "run.json", folder / "checkpoint.pt", folder / "losses.csv"

    def check(self) -> None:
        """Refuses, without writing anything, a folder that this run may not go on in."""
        folder = self.folder
        check_writable(self.record)
        old = read_record(self.record, "settings", "data") if self.record.exists() else None
        require(not (folder / MANIFEST).exists(), f"{folder}: holds a dataset; give -o a folder of its own")
        for path in (self.record, self.checkpoint, self.log, *(folder / name for name in self.outputs)):
            require(not (path.exists() and is_read_only(path)), f"{path}: is read-only; copy it, and allow writing")
        if old and self.checkpoint.exists():
            kind = old["settings"].get("kind")
            require(kind == self.settings.get("kind"), f"{folder}: holds a run of `train {kind}`; use another -o")
            changed = differences(old["settings"], self.settings)
            require(
                not changed, f"{folder}: holds a run with other settings ({changed}); repeat them, or use another -o"
            )
            require(
                old["data"] == self.data, f"{folder}: holds a run on other data; give that dataset, or use another -o"
            )
            return
        for name in [*self.outputs, *([] if old else [self.checkpoint.name, self.log.name, "samples"])]:
            require(
                not (folder / name).exists(),
                f"{folder / name}: already exists, and there is no run here to resume; move it, or use another -o",
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        with explain_write_failure(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise ChromeballError(f"{self.folder}: another process is training here; use another -o") from None
        with lock:
            self.check()
            yield

    def load(self, mapped: bool = False) -> dict[str, Any] | None:
        """The checkpoint, if there is one. `mapped` tensors are read from the file only as they are used."""
        if not self.checkpoint.exists():
            return None
        try:
            state = torch.load(self.checkpoint, "cpu", weights_only=True, mmap=mapped)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise ChromeballError(f"{self.checkpoint}: is damaged ({cause(error)}); use another -o") from error
        require(state.get("chromeball") == FORMAT, f"{self.checkpoint}: has another format; upgrade chromeball")
        return state

    def begin(self, step: int) -> None:
        """Drops whatever a killed run wrote after its checkpoint at this step."""
        write_record(self.record, {"settings": self.settings, "data": self.data})
        remove_partials(self.folder)
        remove_partials(self.folder / "samples")
        self._cut_log(step)
        for path in self.folder.glob("samples/step-*.png"):
            number = path.stem.removeprefix("step-")
            if number.isdigit() and int(number) > step and status_of(path) in (Status.OURS, Status.UNPROVEN):
                path.unlink()

    def _cut_log(self, step: int) -> None:
        """It may have been saved again by a spreadsheet, with quotes, other separators or no last line end."""
        header, *rows = (self.log.read_bytes().splitlines() if self.log.exists() else []) or [b""]
        starts = [re.match(rb'"?(\d+)\D', row) for row in rows]
        kept = [start.string for start in starts if start and int(start[1]) <= step]
        with replacing(self.log) as partial:
            partial.write_bytes(b"".join(line + os.linesep.encode() for line in [header, *kept]) if kept else b"")

    def note(self, step: int, values: Mapping[str, float]) -> None:
        with explain_write_failure(self.log), self.log.open("a") as file:
            if not file.tell():
                print("step", *values, sep=",", file=file)
            print(step, *(f"{value:.6g}" for value in values.values()), sep=",", file=file)

    def show(self, step: int, picture: Image.Image) -> None:
        try:
            save_png(self.folder / "samples" / f"step-{step:06}.png", picture, {"kind": "sample", "step": step})
        except FileKept as error:  # a picture is not worth a run
            log.warning("%s", error)

    def save(self, state: Mapping[str, Any]) -> None:
        with replacing(self.checkpoint) as partial, partial.open("wb") as file:
            torch.save({"chromeball": FORMAT, **state}, file)
