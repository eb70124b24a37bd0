from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chromeball
from chromeball.cli.options import Exposures, Output, expand_wildcards
from chromeball.errors import ChromeballError, require
from chromeball.progress import log


def unwrap(
    balls: list[Path],
    /,
    *,
    ev: Annotated[list[float] | None, Exposures] = None,
    output: Output = None,
    photo: Path | None = None,
    fov: float | None = None,
    ball_degrees: float | None = None,
    width: int = 512,
    finish: Annotated[bool, Parameter(negative="--no-finish")] = True,
    device: str | None = None,
    models: Path | None = None,
    force: bool = False,
) -> int:
    """Make a probe from pictures of a chrome ball at several exposures, from one side or from two.

    Parameters
    ----------
    balls
        The square pictures cropped to the ball, or a folder of brackets such as DiffusionLight's square/.
    ev
        Each ball's exposure, in stops. By default from its name: NAME_ev-2.5.png, or the authors' NAME_ev-25.png.
    output
        The .exr or .hdr file, or the folder, to save to. By default, NAME.exr beside the balls.
    photo
        A photo of the scene around the ball. It fills the view direction and sets the exposure.
    fov
        The field of view in degrees across the photo's longer side.
    ball_degrees
        The ball's diameter in degrees, as the camera saw it. By default it spans a quarter of the photo,
        and without a photo it is zero.
    width
        The width of the map in texels.
    finish
        Restore the sun and allow for perspective. Without this, the map is DiffusionLight's.
    device
        The device that runs `instant`, which guides balls from --keep-balls that come with their --photo.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    force
        Replace any file that is in the way.
    """
    from chromeball.batch.jobs import names_a_probe
    from chromeball.estimators.ball_files import check_bracket, find_brackets, may_be_two_sides

    balls = expand_wildcards(balls)
    brackets, named = find_brackets(balls), names_a_probe(output)
    require(len(brackets) == 1 or not (named or photo), f"-o FILE and --photo are for one scene, not {len(brackets)}")
    failed = False
    for name, paths in brackets.items():
        try:
            if balls[0].is_dir():
                check_bracket(name, paths, ev, [path for bracket in brackets.values() for path in bracket])
            elif ev is None and not may_be_two_sides(paths):
                check_bracket(name, paths, None, paths)
            probe = chromeball.unwrap(
                paths,
                None if balls[0].is_dir() else ev,
                photo=photo,
                fov=fov,
                ball_degrees=ball_degrees,
                width=width,
                finish=finish,
                device=device,
                models=models,
            )
            path = output if output and named else (output or paths[0].parent) / f"{name}.exr"
            print(probe.save(path, force))
        except ChromeballError as error:
            log.error("error: %s", error)
            failed = True
    return int(failed)
