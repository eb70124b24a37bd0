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
        The picture. Its alpha is the matte; without one, a model finds the subject.
    prompt
        What the subject is.
    output
        A .png file, or a folder. By default NAME_normals.png beside the picture.
    matte
        A picture that is white on the subject, or auto for the model's.
    lit
        Your own four pictures, lit from the left, right, bottom and top. Then no model runs.
    raw
        The authors' own map, at the second pass's size.
    force
        Replace any file that is in the way.
    """
    keywords = {"matte": matte, "lit": lit, "raw": raw, "force": force, **vars(options), **vars(loading)}
    print(chromeball.normals(subject, prompt, output or subject.parent, **keywords).path)
