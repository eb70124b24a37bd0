"""What a job asks for each photo, and the files that this comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from chromeball.batch.format_1 import format_1_fingerprint
from chromeball.batch.jobs import PhotoJob
from chromeball.batch.shots import later_shots
from chromeball.checks import check_ranges
from chromeball.errors import require
from chromeball.estimators.engine import Position
from chromeball.estimators.settings import CENTRE, Settings, ball_label, check_fov, check_position
from chromeball.estimators.weights import own_file_hashes
from chromeball.files.hashes import digest
from chromeball.probe.edits import Edits
from chromeball.probe.header import sidecar_of
from chromeball.probe.record import Record
from chromeball.probe.stored import preview_path
from chromeball.probe.track import track_path


@dataclass(frozen=True, kw_only=True)
class EstimateRequest:
    settings: Settings
    positions: Sequence[Position]
    fov: float | None
    edits: Edits = field(default_factory=Edits)
    preview: bool
    balls: Path | None
    table_only: bool
    force: bool
    batch_size: int | None

    def __post_init__(self) -> None:
        check_fov(self.fov)
        require(self.positions, "give at least one position")
        for position in self.positions:
            check_position(position)
        check_ranges(self, {"batch_size": (1, 1024)}, optional=True)
        require(
            not self.table_only or not (self.preview or self.balls or self.positions[1:]),
            "--table-only writes no other file, so it takes no --preview, no --keep-balls, and one --position at most",
        )

    @cached_property
    def fingerprint(self) -> str:
        """Of all that shapes a result, but for the photo. Weights and passes count by their whole contents."""
        settings = self.settings
        recorded = {name: float(value) if type(value) is int else value for name, value in settings.recorded().items()}
        positions = [list(map(float, position)) for position in self.positions]
        fov = self.fov and float(self.fov)
        causes = [settings.method, settings.seed, recorded, fov, positions, own_file_hashes(settings)]
        return digest(*causes, *[self.edits.given()] if self.edits else [])[:16]

    @cached_property
    def fingerprints(self) -> set[str]:
        """All that an earlier run of this request may have left."""
        format_1 = None if self.edits else format_1_fingerprint(self.settings, self.fov, self.positions)
        return {self.fingerprint, format_1 or self.fingerprint}

    def probe_path(self, job: PhotoJob, position: Position) -> Path:
        """Each place off the centre has a name of its own, so that one never replaces another."""
        named = len(self.positions) == 1 and (position == CENTRE or job.named)
        return job.output if named else job.output.with_stem(job.output.stem + _suffix(position))

    def job_of(self, job: PhotoJob, probe: str) -> PhotoJob:
        """The job whose first probe has this name."""
        return job._replace(output_name=Path(probe).stem.removesuffix(_suffix(self.positions[0])) + ".exr")

    def preview_path(self, job: PhotoJob, position: Position) -> Path:
        return preview_path(self.probe_path(job, position))

    def ball_path(self, job: PhotoJob, position: Position, label: str) -> Path:
        assert self.balls
        stem = self.probe_path(job, position).stem
        if job.named:  # balls keep the photo's name
            stem = job.photo.stem + stem.removeprefix(job.output.stem)
        return self.balls / job.place.within / f"{stem}_{label}.png"

    def ball_paths(self, job: PhotoJob, position: Position) -> list[Path]:
        exposures = self.settings.ev if self.balls and self.settings.paints else ()
        return [self.ball_path(job, position, ball_label(ev)) for ev in exposures]

    def probes(self, job: PhotoJob) -> list[Path]:
        return [] if self.table_only else [self.probe_path(job, position) for position in self.positions]

    def later_shots(self, job: PhotoJob) -> list[Path]:
        """The further probes of a clip with cuts, as far as they are on the disk."""
        return [path for first in self.probes(job) for path in later_shots(first)] if job.is_clip else []

    def outputs(self, job: PhotoJob) -> list[Path]:
        """In the order that a row's `outputs_stamp` takes them."""
        paths = self.probes(job)
        for position in self.positions:
            if self.preview:
                paths.append(self.preview_path(job, position))
            paths += self.ball_paths(job, position)
        if job.is_clip:
            later = self.later_shots(job)
            paths += [*later, *map(track_path, self.probes(job) + later), *map(preview_path, later * self.preview)]
        return paths

    def files_to_write(self, job: PhotoJob, estimate: Sequence[Position], preview: Sequence[Position]) -> list[Path]:
        """To estimate at some positions and to preview at some."""
        paths = []
        for position in () if self.table_only else estimate:
            probe = self.probe_path(job, position)
            sidecar = sidecar_of(probe)
            paths += [probe, sidecar] if sidecar else [probe]
            if job.is_clip:
                later = list(later_shots(probe))
                paths += [*later, *map(track_path, [probe, *later])]
            paths += self.ball_paths(job, position)
        return paths + [self.preview_path(job, position) for position in preview]

    def bytes_a_probe(self) -> int:
        """About the most that a probe takes, with its pictures."""
        if self.table_only:
            return 0
        settings = self.settings
        preview = 400_000 if self.preview else 0
        balls = 3 * settings.diameter**2 * len(settings.ev) if self.balls else 0
        return 6 * settings.width**2 + preview + balls


def ball_run(record: Record) -> dict[str, Any]:
    """What a saved ball says of the run that painted it, for `unwrap`."""
    return {"sha256": record.sha256, "seed": record.seed, **record.settings}


def _suffix(position: Position) -> str:
    return f"_at{position[0]:g},{position[1]:g}"
