from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import chromeball
from chromeball.cli.options import Output


def insert(
    photo: Path,
    /,
    *,
    object: str = "balls",
    probe: Path | None = None,
    output: Output = None,
    at: tuple[float, float] | None = None,
    size: float | None = None,
    spin: float = 0.0,
    up: Literal["y", "z"] = "y",
    pitch: float | None = None,
    fov: float | None = None,
    camera_height: float | None = None,
    turn: float = 0.0,
    strength: float = 1.0,
    expose: Annotated[bool | None, Parameter(negative="--no-expose")] = None,
    holdout: Path | None = None,
    passes: Path | None = None,
    clean: bool = False,
    quality: Literal["draft", "normal", "best"] = "normal",
    method: str = "auto",
    models: Path | None = None,
    force: bool = False,
) -> None:
    """Stand an object on the ground in a photo, with its shadows and reflections.

    Parameters
    ----------
    photo
        The photo.
    object
        A .glb, .gltf, .obj, .ply or .stl file; or chrome, grey or glass for one ball, or balls for all three.
    probe
        The light: a probe, or any 2:1 panorama. By default it is estimated from the photo.
    output
        A .png or .jpg file, or a folder. By default NAME_insert.png beside the photo (.exr for a linear photo).
    at
        The pixel to stand on, as X Y from the top left. By default, open ground near the middle.
    size
        The object's longest side, or a ball's diameter, in metres. By default it suits the picture.
    spin
        Degrees to spin the object, anticlockwise from above.
    up
        The mesh's up axis.
    pitch
        Degrees that the camera looks above the horizon. By default the probe's, or 0 with a panorama.
    fov
        Degrees across the photo's longer side. By default the probe's, or the photo's own.
    camera_height
        Metres above the ground; 1.5 by default.
    turn
        Degrees to turn the light to the right.
    strength
        A factor on the light.
    expose
        Match the light's brightness to the photo. By default, only if the probe was not made from it.
    holdout
        A mask of the photo that is white where something is in front of the object.
    passes
        A folder for the object, matte, shadow, reflection and plate, as linear EXR layers.
    clean
        Keep the object sharp and smooth. By default it takes on the photo's softness and grain.
    quality
        How many rays to trace.
    method
        How to estimate the light, as in `estimate`.
    models
        A folder of models, as in `estimate`.
    force
        Replace a file that is not an earlier result for this photo.
    """
    options = {name: value for name, value in locals().items() if name != "output"}
    print(chromeball.insert(**options, output=output or photo.parent).path)
