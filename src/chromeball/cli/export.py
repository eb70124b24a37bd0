from pathlib import Path
from typing import Literal

import chromeball
from chromeball.cli.edit_options import Corrections, edit_keywords
from chromeball.cli.options import Output


def export(
    probe: Path,
    /,
    *,
    to: Literal["json", "blender", "usd", "gltf", "three", "mitsuba", "unity", "unreal"] = "json",
    output: Output = None,
    photo: Path | None = None,
    up: Literal["y", "z"] = "y",
    cube: bool = False,
    width: int | None = None,
    max_lights: int = 4,
    transparent: bool = False,
    force: bool = False,
    corrections: Corrections | None = None,
) -> None:
    """Write a probe's lights, ambient map and camera for another program, levelled to the horizon.

    Parameters
    ----------
    probe
        The probe to export, or any 2:1 .exr or .hdr panorama.
    to
        The program or format to write for.
    output
        The main file, or the folder, to save to. By default the files go beside the probe.
    photo
        The photo, for the picture's size and any backdrop. It is found unaided if it lies beside the probe.
    up
        The up axis of a USD stage.
    cube
        Also write the map as six cube faces.
    width
        The map's width in texels. By default, the probe's own; but three.js gets a compressed map under 100 KB.
    max_lights
        The most key lights to take out of the map. With 0 the map holds all the light.
    transparent
        Set Blender to render on a transparent film, without the photo.
    force
        Replace any file that is in the way.
    """
    written = chromeball.export(
        probe,
        to,
        output,
        photo=photo,
        up=up,
        cube=cube,
        width=width,
        max_lights=max_lights,
        transparent=transparent,
        force=force,
        **edit_keywords(corrections),
    )
    print(*written, sep="\n")
