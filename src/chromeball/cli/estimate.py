from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from chromeball.cli.options import Cluster, Options, Output, expand_wildcards, keywords
from chromeball.errors import ChromeballError
from chromeball.estimators.settings import CENTRE, check_fov, check_position
from chromeball.progress import log, show


def estimate(
    photos: list[Path],
    /,
    *,
    output: Output = None,
    fov: float | None = None,
    preview: bool = False,
    keep_balls: Path | None = None,
    position: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    table_only: bool = False,
    batch_size: int | None = None,
    force: bool = False,
    options: Options | None = None,
    cluster: Cluster | None = None,
) -> int:
    """Estimate the HDR lighting of photos: NAME.jpg gives NAME.exr.

    Parameters
    ----------
    photos
        Photos, or folders of them. A folder also gets a table, chromeball.jsonl, and a rerun skips finished photos.
    output
        An .exr or .hdr file, or a folder. By default, beside each photo.
    fov
        Degrees across the photo's longer side. By default from EXIF; else instant estimates it, and the rest take 65.
    preview
        Also write NAME_preview.png: the photo, the map, and three balls.
    keep_balls
        A folder for the painted balls.
    position
        Where to paint the ball, as X,Y in shares of the photo's width and height. Several give several probes.
    table_only
        Write only the table: each photo's key light and spherical harmonics, with no maps.
    batch_size
        For instant: photos in one pass. By default, 8 on a CPU and 32 on a GPU.
    force
        Replace any file that is in the way.
    """
    positions = list(map(_position, position)) if position else [CENTRE]
    check_fov(fov)

    from chromeball.batch.folders import estimate_folder

    tally = estimate_folder(
        expand_wildcards(photos),
        output,
        table_only=table_only,
        fov=fov,
        positions=positions,
        preview=preview,
        keep_balls=keep_balls,
        force=force,
        batch_size=batch_size,
        on_probe=show,
        **asdict(cluster or Cluster()),
        **keywords(options),
    )
    tables = [table for table in tally.tables if table.exists()]
    for table in tables if table_only else ():
        show(table)
    if tables:
        kept = f", {tally.kept} kept as they are" if tally.kept else ""
        names = ", ".join(map(str, tables))
        log.info("%d estimated, %d already done%s; see %s", tally.estimated, tally.skipped, kept, names)
    total = tally.estimated + tally.skipped + tally.kept + tally.failed
    if tally.failed and total > 1:
        log.error("error: %d of %d photos were refused", tally.failed, total)
    return 1 if tally.failed or tally.unreadable_folders else 0


def _position(text: str) -> tuple[float, float]:
    try:
        across, down = map(float, text.split(","))
    except ValueError:
        raise ChromeballError(f"--position takes X,Y such as 0.3,0.5, not {text!r}") from None
    return check_position((across, down))
