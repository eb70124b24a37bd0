"""What a job asks for each photo, and the files that this comes to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chromeball.batch.jobs import Job
from chromeball.errors import require
from chromeball.estimators.estimator import Position
from chromeball.estimators.instant.engine import SHIPPED_HEAD
from chromeball.estimators.settings import CENTRE, Settings, ball_label, check_fov, check_position, check_ranges
from chromeball.files.hashes import digest, stamp


@dataclass(frozen=True, kw_only=True)
class Request:
    settings: Settings
    positions: Sequence[Position]
    fov: float | None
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

    def fingerprint(self) -> str:
        """Of all that shapes a result, but for the photo. Weights that the user names count by their content."""
        settings = self.settings
        named = [
            path for name, path in ({"head": SHIPPED_HEAD} | settings.own_files()).items() if name in settings.used()
        ]
        files = [stamp(file) for path in named for file in [path, *sorted(path.rglob("*.safetensors"))]]
        places = [list(map(float, position)) for position in self.positions]
        recorded = {name: float(value) if type(value) is int else value for name, value in settings.recorded().items()}
        return digest(settings.method, settings.seed, recorded, self.fov and float(self.fov), places, files)[:16]

    def probe_path(self, job: Job, position: Position) -> Path:
        """Each place off the centre has a name of its own, so that one never replaces another."""
        named = len(self.positions) == 1 and (position == CENTRE or job.named)
        return job.output if named else job.output.with_stem(job.output.stem + _suffix(position))

    def job_of(self, job: Job, probe: str) -> Job:
        """The job whose first probe has this name."""
        return job._replace(output_name=Path(probe).stem.removesuffix(_suffix(self.positions[0])) + ".exr")

    def preview_path(self, job: Job, position: Position) -> Path:
        probe = self.probe_path(job, position)
        return probe.with_name(f"{probe.stem}_preview.png")

    def ball_path(self, job: Job, position: Position, label: str) -> Path:
        assert self.balls
        stem = self.probe_path(job, position).stem
        if job.named:  # balls keep the photo's name
            stem = job.photo.stem + stem.removeprefix(job.output.stem)
        return self.balls / job.place.within / f"{stem}_{label}.png"

    def ball_paths(self, job: Job, position: Position) -> list[Path]:
        exposures = self.settings.ev if self.balls and self.settings.paints else ()
        return [self.ball_path(job, position, ball_label(ev)) for ev in exposures]

    def pictures(self, job: Job, position: Position) -> list[Path]:
        return [self.preview_path(job, position)] * self.preview + self.ball_paths(job, position)

    def probes(self, job: Job) -> list[Path]:
        return [] if self.table_only else [self.probe_path(job, position) for position in self.positions]

    def outputs(self, job: Job) -> list[Path]:
        return self.probes(job) + [path for position in self.positions for path in self.pictures(job, position)]

    def size(self) -> int:
        """About the most bytes that one photo's files take."""
        settings = self.settings
        pictures = 400_000 * self.preview + 3 * settings.diameter**2 * len(settings.ev) * bool(self.balls)
        return 0 if self.table_only else len(self.positions) * (6 * settings.width**2 + pictures)


def _suffix(position: Position) -> str:
    return f"_at{position[0]:g},{position[1]:g}"
