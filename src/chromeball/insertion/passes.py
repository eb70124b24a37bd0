"""The composite as linear EXR layers: picture = object + (1 - matte) * (plate * shadow + reflection)."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from chromeball.files.hashes import array_hash, digest
from chromeball.files.hdr import write_hdr
from chromeball.files.outputs import Destination, Recipe
from chromeball.files.plates import Plate
from chromeball.insertion.composite import Compositor
from chromeball.insertion.layers import LayerPatch
from chromeball.light.fields import strips
from chromeball.progress import log

PASSES = ("object", "matte", "shadow", "reflection", "plate")


def pass_files(folder: Path, plate: Plate) -> list[Path]:
    stem = Path(plate.photo.name or "photo").stem
    return [folder / f"{stem}_{name}.exr" for name in PASSES]


def save_passes(compositor: Compositor, files: list[Path], recipe: Recipe, force: bool) -> None:
    """Call it before the compositor changes the plate. One layer is in memory at a time."""
    plate, rendering = compositor.plate, compositor.rendering
    shaping = [layer.values for layer in (rendering.body, rendering.soft_change, *rendering.sun_shadows)]
    shaping += [compositor.holdout.values] if compositor.holdout else []
    content = digest([array_hash(values.numpy()) for values in shaping])
    origin = {"source": plate.photo.name, "sha256": plate.photo.sha256, "kind": "passes", "content": content}
    destination = Destination(files, {**origin, **recipe}, force)
    painters = (_object, _matte, _shadow, _reflection, _plate)
    with destination.writing() as staged:
        for path, painter in zip(files, painters, strict=True):
            write_hdr(staged[path], _whole(compositor, painter).numpy(), ".exr", destination.exr_attributes)
    log.info("wrote %s passes to %s", len(files), files[0].parent)


def _whole(compositor: Compositor, painter: Callable[[Compositor, slice], Tensor]) -> Tensor:
    width, height = compositor.plate.size
    picture = torch.empty(height, width, painter(compositor, slice(0, 1)).shape[-1])
    for strip in strips((width, height)):
        picture[strip] = painter(compositor, strip)
    return picture


def _object(compositor: Compositor, strip: slice) -> Tensor:
    return _full_width(compositor, strip, compositor.body(strip), 4)


def _matte(compositor: Compositor, strip: slice) -> Tensor:
    return _object(compositor, strip)[..., 3:]


def _shadow(compositor: Compositor, strip: slice) -> Tensor:
    return _ground_factors(compositor, strip)[0]


def _reflection(compositor: Compositor, strip: slice) -> Tensor:
    return _ground_factors(compositor, strip)[1] * _plate(compositor, strip)


def _plate(compositor: Compositor, strip: slice) -> Tensor:
    return compositor.plate.decode(compositor.plate.pixels[strip, :, :3])


def _ground_factors(compositor: Compositor, strip: slice) -> tuple[Tensor, Tensor]:
    """The factor on the photo's light, as a shadow from 0 to 1 and what the object's reflection adds to it."""
    change = _full_width(compositor, strip, compositor.change(strip), 3)
    reflected = _full_width(compositor, strip, compositor.reflected(strip), 3)
    total = (1 + change).clamp(min=0)
    shadow = (total - reflected.clamp(min=0)).clamp(0, 1)
    return shadow, total - shadow


def _full_width(compositor: Compositor, strip: slice, patch: LayerPatch | None, channels: int) -> Tensor:
    values = torch.zeros(strip.stop - strip.start, compositor.plate.size[0], channels)
    if patch:
        values[patch.rows, patch.columns] = patch.values
    return values
