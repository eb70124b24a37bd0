"""Estimates a photo's light and writes what was asked for, having first made sure that it all can be written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from chromeball.batch.jobs import Job
from chromeball.errors import ChromeballError, require
from chromeball.estimators.estimator import Estimator, Position
from chromeball.estimators.settings import CENTRE, ball_label
from chromeball.files.atomic import check_writable
from chromeball.files.photos import Photo
from chromeball.files.pictures import check_png, write_png
from chromeball.preview import save_preview
from chromeball.probe import Record, check_destination, read_record
from chromeball.progress import log, track


@dataclass(frozen=True)
class Saver:
    estimator: Estimator
    positions: Sequence[Position] = (CENTRE,)
    fov: float | None = None
    preview: bool = False
    balls: Path | None = None
    force: bool = False

    def run(self, jobs: Sequence[Job]) -> Iterator[Path | None]:
        """Yields each probe's path once it is written, and None for a photo that was refused.

        A bad photo is reported and the rest go on. A failure of the models, or of a write, ends the run.
        """
        for job in track(jobs, "photos"):
            try:
                photo = self._accept(job)
            except ChromeballError as error:
                log.error("error: %s", error)
                yield None
                continue
            for position in self.positions:
                probe, path = self.estimator.probe(photo, position, len(jobs)), self._path(job, position)
                probe.save(path, self.force)
                run = {"sha256": photo.sha256, "seed": probe.record.seed, **probe.record.settings}
                for label, ball in probe.balls.items() if self.balls else ():
                    note = {**probe.record.origin, "run": run}
                    write_png(self._ball_path(job, position, label), ball, note, self.force)
                if self.preview:
                    save_preview(probe, _preview_path(path), photo, self.force)
                yield path

    def _accept(self, job: Job) -> Photo:
        require(read_record(job.photo) is None, f"{job.photo}: is a probe already, not a photo")
        photo, settings = self.estimator.read(job.photo, self.positions, self.fov), self.estimator.settings
        record = Record(photo.name, photo.sha256, settings.method)
        for position in self.positions:
            path = self._path(job, position)
            require(not (path.exists() and path.samefile(job.photo)), f"{path}: is the photo itself; use another -o")
            check_writable(path)
            check_destination(path, record, self.force)
            pictures = [_preview_path(path)] if self.preview else []
            if self.balls and settings.paints:
                pictures += [self._ball_path(job, position, ball_label(ev)) for ev in settings.ev]
            for picture in pictures:
                check_writable(picture)
                check_png(picture, record.origin, self.force)
        return photo

    def _path(self, job: Job, position: Position) -> Path:
        """Each place off the centre has a name of its own, so that one never replaces another."""
        named = len(self.positions) == 1 and (position == CENTRE or job.named)
        return job.output if named else job.output.with_stem(f"{job.output.stem}_at{position[0]:g},{position[1]:g}")

    def _ball_path(self, job: Job, position: Position, label: str) -> Path:
        assert self.balls
        stem = self._path(job, position).stem
        if job.named:  # balls keep the photo's name
            stem = job.photo.stem + stem.removeprefix(job.output.stem)
        return self.balls / job.within / f"{stem}_{label}.png"


def _preview_path(probe: Path) -> Path:
    return probe.with_name(f"{probe.stem}_preview.png")
