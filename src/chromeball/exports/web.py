"""Maps and backdrops that are small enough for a web page."""

import io
from pathlib import Path

import OpenImageIO as oiio
import torch
from PIL import Image
from torch import Tensor

from chromeball.files.hdr import write_pixels
from chromeball.light.frame import resize

MAP_BYTES = 100_000
MAP_WIDTH = 512
BACKDROP_PIXELS = 2048
"""Along its longer side, at most."""


def write_small_map(path: Path, radiance: Tensor, attributes: dict[str, str]) -> None:
    """A lossy, half-float EXR of under `MAP_BYTES`. A map with too much detail for that is halved until it fits."""
    for height in (len(radiance), len(radiance) // 2, len(radiance) // 4):
        texels = resize(radiance, height).clamp(max=torch.finfo(torch.float16).max)
        spec = oiio.ImageSpec(2 * height, height, 3, oiio.HALF)
        for name, value in {"compression": "dwaa:45", **attributes}.items():
            spec.attribute(name, value)
        write_pixels(path, "exr", spec, texels.numpy())
        if path.stat().st_size < MAP_BYTES:
            return


def small_backdrop(srgb: Image.Image) -> bytes:
    """A JPEG with none of the photo's metadata, such as its place."""
    picture = srgb.convert("RGB")
    picture.thumbnail((BACKDROP_PIXELS, BACKDROP_PIXELS))
    picture.info = {}
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()
