"""The files that a mesh names: its materials, textures and buffers."""

import io
import posixpath
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.files.pictures import DAMAGE
from chromeball.files.sources import check_size
from chromeball.files.walk import comparable_name
from chromeball.light.colour import SRGB_LEVELS

MAX_BYTES = 10**9
_TEXTURE_SIDE = 2048
_TEXTURE_FORMATS = ["PNG", "JPEG", "WEBP", "AVIF", "BMP", "TGA", "TIFF", "GIF", "DDS"]


@dataclass(frozen=True)
class Bitmap:
    """A decoded texture, as `(height, width, 4)` bytes."""

    levels: Tensor

    def colour(self) -> Tensor:
        """Its RGB, taken as sRGB, in linear light."""
        return SRGB_LEVELS[self.levels[..., :3].int()]

    def data(self, channels: str) -> Tensor:
        """Some of `rgba`, as they are stored, from 0 to 1."""
        return self.levels[..., ["rgba".index(channel) for channel in channels]] / 255


@dataclass
class Sidecars:
    """Reads only from the mesh's own folder and below it, and keeps the list of what is left out."""

    mesh: Path
    left_out: list[str] = field(default_factory=list)
    bytes_read: int = 0

    def leave_out(self, what: str) -> None:
        if what not in self.left_out:
            self.left_out.append(what)

    def read(self, name: str) -> bytes | None:
        path = self._find(name)
        if path is None:
            self.leave_out(f"{name!r}, which is not in its folder")
            return None
        self.bytes_read += path.stat().st_size
        require(
            self.bytes_read <= MAX_BYTES,
            f"{self.mesh}: its files are past the limit of {MAX_BYTES // 10**9} GB; simplify the mesh",
        )
        return path.read_bytes()

    def bitmap(self, name: str, content: bytes | None) -> Bitmap | None:
        """A texture's file, decoded. As in 3D programs, its orientation tag and colour profile do not count."""
        if content is None:
            return None
        try:
            with Image.open(io.BytesIO(content), formats=_TEXTURE_FORMATS) as image:
                check_size(self.mesh, *image.size, "a texture", beside=self.bytes_read)
                return _reduced(image)
        except DAMAGE:
            self.leave_out(f"the texture {name!r}, which is damaged or in an unknown format")
            return None

    def _find(self, name: str) -> Path | None:
        """Exporters often leave a path from another computer, so the ends of the path are tried too."""
        folder = self.mesh.parent.resolve()
        steps = PurePosixPath(posixpath.normpath(name.strip().replace("\\", "/"))).parts
        for first in range(max(len(steps) - 8, 0), len(steps)):
            path = _descend(folder, steps[first:])
            if path and path.resolve().is_relative_to(folder) and path.is_file():
                return path
        return None


def _descend(folder: Path, steps: tuple[str, ...]) -> Path | None:
    """Follows names through listings, so that none can mean a parent, a drive or a host.

    Case is ignored, as on Windows, and so is the way that accents are stored. Hidden files are out of reach.
    """
    for step in steps:
        if not folder.is_dir() or step.startswith("."):
            return None
        matches = [entry for entry in folder.iterdir() if comparable_name(entry.name) == comparable_name(step)]
        if not matches:
            return None
        folder = max(matches, key=lambda entry: entry.name == step)
    return folder


def _reduced(image: Image.Image) -> Bitmap:
    width, height = (min(max(side, 2), _TEXTURE_SIDE) for side in image.size)
    image.draft(None, (width, height))
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    # Band by band, since resizing them together would blacken the colour under clear texels.
    bands = [np.asarray(band.resize((width, height))) for band in image.convert("RGBA").split()]
    return Bitmap(torch.from_numpy(np.stack(bands, -1)))
