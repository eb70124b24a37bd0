from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chromeball
from chromeball.cli.edit_options import Point
from chromeball.cli.options import Loading, Output
from chromeball.relighting.settings import RelightSettings


@Parameter(name="*", group="Relighting")
@dataclass(frozen=True, kw_only=True)
class Options(RelightSettings):
    size: str | None = None
    at: Point = None
    background: Path | None = None
    probe: Path | None = None
    checkpoint: Path | None = None
    matte: Path | None = None
    normals: Path | None = None
    albedo: Path | None = None
    cutout: Annotated[bool | None, Parameter(negative="--no-cutout")] = None

    def __post_init__(self) -> None:
        """The API checks them."""


def relight(
    subject: Path,
    /,
    *,
    output: Output = None,
    force: bool = False,
    options: Options = Options(),
    loading: Loading = Loading(),  # noqa: B008
) -> None:
    """Put a subject in new light: by prompt, from a side, from a probe, or standing in a background.

    Parameters
    ----------
    subject
        The picture of the subject. Its alpha is the matte; without one, a model finds the subject.
    output
        The .png, .jpg or .exr file, or the folder, to save to. By default, NAME_relit.png beside the
        picture, or NAME_relit.exr for a linear picture.
    force
        Replace any file that is in the way.
    """
    relit = chromeball.relight(subject, output=output or subject.parent, force=force, **vars(options), **vars(loading))
    print(relit.path)
