import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from chromeball.cli.edit_options import Corrections, edit_keywords
from chromeball.cli.options import Cluster, Options, Output, expand_wildcards, keywords
from chromeball.errors import ChromeballError, require
from chromeball.estimators.settings import CENTRE, check_position
from chromeball.progress import log, show

if TYPE_CHECKING:
    from chromeball.batch.folders import Tally


@Parameter(name="*", group="Estimator")
@dataclass(frozen=True, kw_only=True)
class MethodOptions(Options):
    strength: Annotated[float, Parameter(parse=False)] = Options.strength


@dataclass(frozen=True, kw_only=True)
class EstimateCorrections(Corrections):
    strength: float | None = None
    """A factor on all the light.
    For iterative, turbo-sdedit and turbo-pred it is instead the share of the steps that paint over an
    earlier ball, 0.8 by default.
    """


def estimate(
    photos: list[Path],
    /,
    *,
    output: Output = None,
    together: bool = False,
    poses: Path | None = None,
    sequence: bool = False,
    preview: bool = False,
    keep_balls: Path | None = None,
    position: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    table_only: bool = False,
    batch_size: int | None = None,
    force: bool = False,
    corrections: EstimateCorrections | None = None,
    options: MethodOptions | None = None,
    cluster: Cluster | None = None,
) -> int:
    """Estimate the HDR lighting of photos and clips: NAME.jpg gives NAME.exr, and a clip also NAME_track.json.

    Parameters
    ----------
    photos
        The photos, clips, image sequences such as shot.####.exr, or folders of them. A folder also gets a
        table, chromeball.jsonl, and a rerun skips what is finished.
    output
        The .exr or .hdr file, or the folder, to save to. By default each probe goes beside its photo.
    together
        Make one probe from all the photos, which show one place.
    poses
        The cameras of the photos for --together, as a transforms.json or a COLMAP model's folder.
    sequence
        Take numbered pictures, or a folder of them, as the frames of a clip.
    preview
        Also write NAME_preview.png: the photo with its horizon, key light and shadows, the map, and three balls.
    keep_balls
        A folder in which to keep the painted balls.
    position
        Where to paint the ball, as X,Y in shares of the photo's width and height. Several give several probes.
    table_only
        Write only the table: each photo's key light and spherical harmonics, with no maps.
    batch_size
        The number of photos that `instant`, `turbo` or `single` takes in one pass. By default, `instant` takes 8 on
        a CPU and 32 on a GPU. The others take 4 with `--fast` on a CUDA GPU that has room for them, and otherwise 1.
    force
        Replace any file that is in the way.
    """
    positions = list(map(_position, position)) if position else [CENTRE]

    from chromeball.batch.folders import estimate_folder
    from chromeball.batch.jobs import find_photos
    from chromeball.batch.together import save_together
    from chromeball.files.sequences import patterns_of

    photos = expand_wildcards(photos)
    cluster = cluster or Cluster()
    if together or poses:
        is_batch = table_only or cluster != Cluster()
        require(
            not (sequence or is_batch or keep_balls or len(positions) > 1),
            "--together makes one probe: it takes one --position, and no option for sequences or batches",
        )
        asked = keywords(options) | edit_keywords(corrections)
        path = save_together(photos, output, poses=poses, position=positions[0], preview=preview, force=force, **asked)
        _show_and_describe(path)
        return 0
    if sequence:
        photos = patterns_of([frame for source in photos for frame in find_photos(source)])

    is_one_photo = len(photos) == 1 and not os.path.isdir(photos[0])  # noqa: PTH112 (it never raises)
    tally = estimate_folder(
        photos,
        output,
        table_only=table_only,
        positions=positions,
        preview=preview,
        keep_balls=keep_balls,
        force=force,
        batch_size=batch_size,
        on_probe=_show_and_describe if is_one_photo else show,
        **asdict(cluster),
        **keywords(options),
        **edit_keywords(corrections),
    )
    _report(tally, table_only)
    return 1 if tally.failed or tally.unreadable_folders else 0


def _report(tally: "Tally", table_only: bool) -> None:
    tables = [table for table in tally.tables if table.exists()]
    if table_only:
        for table in tables:
            show(table)
    if tables:
        kept = f", {tally.kept} kept as they are" if tally.kept else ""
        names = ", ".join(map(str, tables))
        log.info("%d estimated, %d already done%s; see %s", tally.estimated, tally.skipped, kept, names)
    total = tally.estimated + tally.skipped + tally.kept + tally.failed
    if tally.failed and total > 1:
        log.error("error: %d of %d photos were refused", tally.failed, total)


def _show_and_describe(path: Path) -> None:
    from chromeball.probe.probe import Probe
    from chromeball.probe.summary import announce

    announce(Probe.load(path))
    show(path)


def _position(text: str) -> tuple[float, float]:
    try:
        across, down = map(float, text.split(","))
    except ValueError:
        raise ChromeballError(f"--position takes X,Y such as 0.3,0.5, not {text!r}") from None
    return check_position((across, down))
