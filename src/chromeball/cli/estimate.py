from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from chromeball.cli.options import Options, Output, keywords
from chromeball.errors import ChromeballError, require
from chromeball.estimators.settings import CENTRE, check_fov, check_position
from chromeball.progress import log


def estimate(
    photos: list[Path],
    /,
    *,
    output: Output = None,
    fov: float | None = None,
    preview: bool = False,
    keep_balls: Path | None = None,
    position: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    force: bool = False,
    options: Options | None = None,
) -> int:
    """Estimate the HDR lighting of photos: NAME.jpg gives NAME.exr.

    Parameters
    ----------
    photos
        Photos, or folders of them. Put them ahead of --ev and --position, which take lists.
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
    force
        Replace any file that is in the way.
    """
    positions = list(dict.fromkeys(map(_position, position))) if position else [CENTRE]
    check_fov(fov)

    from chromeball.batch.jobs import plan_jobs
    from chromeball.estimators.estimator import Estimator
    from chromeball.estimators.saving import Saver

    jobs, estimator = plan_jobs(photos, output), Estimator(**keywords(options))
    one_surface = estimator.settings.normals or estimator.settings.albedo
    require(len(jobs) == 1 or not one_surface, f"--normals and --albedo belong to one photo, not to {len(jobs)}")
    if keep_balls and not estimator.settings.paints:
        log.warning("%s paints no ball, so it ignores --keep-balls", estimator.settings.method)
    refused = 0
    for path in Saver(estimator, positions, fov, preview, keep_balls, force).run(jobs):
        if path:
            print(path, flush=True)
        refused += path is None
    if refused and len(jobs) > 1:
        log.error("error: %d of %d photos were refused", refused, len(jobs))
    return int(refused > 0)


def _position(text: str) -> tuple[float, float]:
    try:
        across, down = map(float, text.split(","))
    except ValueError:
        raise ChromeballError(f"--position takes X,Y such as 0.3,0.5, not {text!r}") from None
    return check_position((across, down))
