from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import chromeball
from chromeball.cli.edit_options import Corrections, Point, edit_keywords
from chromeball.cli.options import Output
from chromeball.estimators.settings import Method


def insert(
    photo: Path,
    /,
    *,
    object: str = "balls",
    probe: Path | None = None,
    output: Output = None,
    at: Point = None,
    size: float | None = None,
    spin: float = 0.0,
    up: Literal["y", "z"] = "y",
    expose: Annotated[bool | None, Parameter(negative="--no-expose")] = None,
    holdout: Path | None = None,
    passes: Path | None = None,
    clean: bool = False,
    plane: bool = False,
    quality: Literal["draft", "normal", "best"] = "normal",
    method: Method = "auto",
    device: str | None = None,
    models: Path | None = None,
    force: bool = False,
    corrections: Corrections | None = None,
) -> None:
    """Stand an object on the ground in a photo, with its shadows and reflections.

    Parameters
    ----------
    photo
        The photo to stand the object in.
    object
        The object to insert: a .glb, .gltf, .obj, .ply or .stl file. The words chrome, grey and glass give
        one ball, and balls gives all three.
    probe
        The probe, or any 2:1 panorama, that lights the object. By default, the photo's own corrected probe if
        one lies beside it, and otherwise a new estimate.
    output
        The .png or .jpg file, or the folder, to save to. By default, NAME_insert.png beside the photo, or
        NAME_insert.exr for a linear photo.
    at
        Stand the object on this pixel, counted from the photo's top left. By default it stands on open ground
        or a table near the middle.
    size
        Scale the object's longest side, or a ball's diameter, to this many metres. By default its size suits
        the picture.
    spin
        Spin the object by this many degrees, anticlockwise from above.
    up
        The axis that points up in the mesh's file.
    expose
        Match the light's brightness to the photo. By default this is done only for a probe that was not made
        from this photo.
    holdout
        Hide the object and its shadow where this mask of the photo is white, for things that are in front.
    passes
        Also write the object, matte, shadow, reflection and plate to this folder, as linear EXR layers.
    clean
        Keep the object sharp and smooth. By default it takes on the photo's softness and grain.
    plane
        Take the whole photo for bare ground. By default, shadows keep to the ground and match the photo's own.
    quality
        Trade time for less noise and finer shadows: draft is a preview, and best takes several times as long
        as normal.
    method
        Estimate the light by this method, unless --probe gives it. Any but auto passes over a probe that lies
        beside the photo.
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    """
    result = chromeball.insert(
        photo,
        object,
        probe,
        output or photo.parent,
        at=at,
        size=size,
        spin=spin,
        up=up,
        expose=expose,
        holdout=holdout,
        passes=passes,
        clean=clean,
        plane=plane,
        quality=quality,
        method=method,
        device=device,
        models=models,
        force=force,
        **edit_keywords(corrections),
    )
    print(result.path)
