from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

import chromeball
from chromeball.cli.options import Loading, Output
from chromeball.relighting.settings import ICLightSettings


@Parameter(name="*", group="IC-Light")
@dataclass(frozen=True, kw_only=True)
class Options(ICLightSettings):
    size: str | None = None
    """The size of IC-Light's first pass in pixels, as WxH in multiples of 8.
    By default it has the subject's shape, and as many pixels as 512x640.
    """


def normals(
    subject: Path,
    /,
    *,
    prompt: str = "",
    output: Output = None,
    matte: Path | None = None,
    lit: tuple[Path, Path, Path, Path] | None = None,
    raw: bool = False,
    force: bool = False,
    options: Options = Options(),
    loading: Loading = Loading(),  # noqa: B008
) -> None:
    """Blend four relightings of a subject into a normal map: +X right, +Y up, +Z to the viewer.

    Parameters
    ----------
    subject
        The picture of the subject. Its alpha is the matte; without one, a model finds the subject.
    prompt
        The subject in words, such as "a stone bust".
    output
        The .png file, or the folder, to save to. By default, NAME_normals.png beside the picture.
    matte
        A picture that is white on the subject, or `auto` to have a model find the subject.
    lit
        Your own four pictures, lit from the left, right, bottom and top. Then no model runs.
    raw
        Give the IC-Light authors' own map, at the size of the second pass.
    force
        Replace any file that is in the way.
    """
    keywords = {"matte": matte, "lit": lit, "raw": raw, "force": force, **vars(options), **vars(loading)}
    print(chromeball.normals(subject, prompt, output or subject.parent, **keywords).path)
