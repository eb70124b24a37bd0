"""A photo to composite onto: upright, at its full size and depth, in its own colour profile."""

import io
import math
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageCms
from torch import Tensor

from chromeball.errors import require
from chromeball.files.formats import read_picture
from chromeball.files.hashes import array_hash
from chromeball.files.hdr import write_hdr
from chromeball.files.inputs import UNNAMED, PhotoSource, resolved
from chromeball.files.outputs import Destination, Recipe, names_a_folder
from chromeball.files.photos import Photo, as_photo, scene_of
from chromeball.files.pictures import to_array, to_eight_bits, to_image, to_srgb, to_tensor
from chromeball.files.png_writing import png_bytes
from chromeball.light.colour import linear_to_srgb, srgb_to_linear, to_bytes
from chromeball.light.fields import from_strips

_SMALL = 256
_SRGB = ImageCms.createProfile("sRGB")


@dataclass(frozen=True, eq=False)
class Plate:
    """A picture at its full size and depth, in its own colour profile. `insert` and `relight` give one."""

    pixels: np.ndarray
    """The picture as `(height, width, 3 or 4)`: uint8 or uint16 levels, or linear Rec. 709 float32.
    Alpha is straight.
    """
    photo: Photo
    """What is known of the photo that it was made from: its name, its digest and its lens."""
    profile: bytes | None = None
    """The ICC profile of its levels. Without one, they are sRGB."""
    path: Path | None = None
    """The file that it was saved to, if any."""
    kind: str = "composite"
    """What was done to the photo. It names the file."""
    recipe: Recipe = field(default_factory=dict)
    """The other inputs and the settings that made it, which its file records."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def is_linear(self) -> bool:
        """Whether `pixels` holds linear light, and not levels."""
        return self.pixels.dtype == np.float32

    @property
    def image(self) -> Image.Image:
        """The picture in 8 bits, with its profile."""
        if self.is_linear:
            return Image.fromarray(self._displayed())
        image = Image.fromarray(to_eight_bits(self.pixels))
        image.info = {"icc_profile": self.profile} if self.profile else {}
        return image

    def srgb_image(self) -> Image.Image:
        """The picture in 8 bits, converted to sRGB."""
        return to_srgb(self.image, self.photo.name) if self.profile else self.image

    def as_srgb(self) -> "Plate":
        """The same plate in 8-bit sRGB."""
        is_already = self.pixels.dtype == np.uint8 and not self.profile
        return self if is_already else Plate(to_array(self.srgb_image()), self.photo)

    def thumbnail(self, longest: int) -> Tensor:
        """A small copy of the whole picture, in linear Rec. 709.

        Parameters
        ----------
        longest
            The most pixels along its longer side.
        """
        step = math.ceil(max(self.size) / longest / 2)
        small = replace(self, pixels=np.ascontiguousarray(self.pixels[step // 2 :: step, step // 2 :: step]))
        small = small if small.pixels.size else self
        if self.is_linear:
            return torch.from_numpy(small.pixels)
        image = small.srgb_image().convert("RGB")
        return srgb_to_linear(to_tensor(image.reduce(math.ceil(max(image.size) / longest))) / 255)

    def rec709(self, rows: slice = slice(None)) -> Tensor:
        """The picture's colours as linear Rec. 709, `(height, width, 3)`.

        Parameters
        ----------
        rows
            The rows to convert. By default, all of them.
        """
        if self.profile:
            return Plate(np.array(replace(self, pixels=self.pixels[rows]).srgb_image()), self.photo).rec709()
        return self.decode(self.pixels[rows, :, :3])

    def decode(self, levels: np.ndarray) -> Tensor:
        """Turns colour values into linear light with the plate's own primaries.

        Parameters
        ----------
        levels
            Any part of `pixels`, without alpha.
        """
        return torch.from_numpy(levels.copy() if self.is_linear else self._decoded.take(levels))

    def encode(self, linear: Tensor) -> np.ndarray:
        """Turns linear light into colour values for `pixels`. It is the exact inverse of `decode`.

        Parameters
        ----------
        linear
            Light with the plate's own primaries.
        """
        if self.is_linear:
            return linear.numpy()
        display = linear_to_srgb(linear).pow_(1 / self._gamma)
        return display.mul_(len(self._decoded) - 1).round_().numpy().astype(self.pixels.dtype)

    def from_rec709(self, linear: Tensor) -> Tensor:
        """Gives a render the plate's primaries, and clips it to white unless the plate is linear.

        Parameters
        ----------
        linear
            `(height, width, 3)` in linear Rec. 709.
        """
        if not self.profile:
            return linear if self.is_linear else linear.clamp(0, 1)
        return srgb_to_linear((self._from_srgb(to_bytes(linear_to_srgb(linear))) / 255) ** self._gamma)

    def destination(self, path: str | os.PathLike[str], force: bool) -> Path:
        """The file that `save` would write. It raises the error that `save` would, and writes nothing.

        Parameters
        ----------
        path
            A file or a folder.
        force
            Whether a file that is in the way may be replaced.
        """
        path = Path(path)
        if names_a_folder(path):
            ending = "insert" if self.kind == "composite" else self.kind
            suffix = ".exr" if self.is_linear and self.photo.hdr is not None else ".png"
            path /= f"{Path(self.photo.name or 'photo').stem}_{ending}{suffix}"
        suffixes = (".png", ".jpg", ".jpeg", *[".exr"] * self.is_linear)
        require(path.suffix.lower() in suffixes, f"{path}: this picture is saved as {', '.join(suffixes)}")
        Destination([path], self.recipe, force).check()
        return path

    def save(self, path: str | os.PathLike[str], force: bool = False) -> Path:
        """Writes the picture as PNG or JPEG, or as EXR if it is linear.

        Parameters
        ----------
        path
            The file, whose suffix chooses the format, or a folder.
        force
            Replace any file that is in the way. By default an earlier result moves aside, and any other file is
            kept.

        Returns
        -------
        Path
            The file that was written.
        """
        path = self.destination(path, force)
        origin = {"source": self.photo.name, "sha256": self.photo.sha256, "kind": self.kind}
        destination = Destination([path], {**origin, **self.recipe, "pixels": array_hash(self.pixels)}, force)
        with destination.writing() as staged:
            if path.suffix.lower() == ".png":
                self.write_png(staged[path])
            elif path.suffix.lower() == ".exr":
                self._write_exr(staged[path], destination.exr_attributes)
            else:
                self._write_jpeg(staged[path])
        return path

    @cached_property
    def _gamma(self) -> float:
        """The power that takes its levels to sRGB's: 1 for sRGB and Display P3, about 1.2 for ProPhoto."""
        if not self.profile:
            return 1.0
        greys = torch.tensor([80, 112, 144, 176], dtype=torch.uint8).view(1, -1, 1).repeat(1, 1, 3)
        return float((greys / 255).log().sum() / (self._from_srgb(greys).clamp(1, 254) / 255).log().sum())

    @cached_property
    def _decoded(self) -> np.ndarray:
        return srgb_to_linear(torch.linspace(0, 1, np.iinfo(self.pixels.dtype).max + 1) ** self._gamma).numpy()

    def _from_srgb(self, levels: Tensor) -> Tensor:
        return to_tensor(_from_srgb(self.profile or b"").apply(to_image(levels)))

    def _write_exr(self, path: Path, attributes: dict[str, str]) -> None:
        colour, alpha = np.split(self.pixels, [3], -1)
        pixels = np.dstack([colour * alpha, alpha]) if alpha.size else colour
        write_hdr(path, pixels, ".exr", attributes)

    def write_png(self, path: Path) -> None:
        """Writes a PNG at the picture's own depth, over whatever is there. `save` is the careful way.

        Parameters
        ----------
        path
            The file, whatever its suffix.
        """
        path.write_bytes(png_bytes(self._displayed() if self.is_linear else self.pixels, self.profile))

    def _displayed(self) -> np.ndarray:
        """A linear picture's 8-bit levels."""

        def levels(rows: slice) -> Tensor:
            light = torch.from_numpy(self.pixels[rows])
            display = linear_to_srgb(light / self.photo.scale)
            display[..., 3:] = light[..., 3:]  # alpha
            return to_bytes(display)

        return from_strips(self.size, levels).numpy()

    def _write_jpeg(self, path: Path) -> None:
        self.image.convert("RGB").save(path, "JPEG", quality=95, subsampling=0, icc_profile=self.profile)


def read_plate(source: PhotoSource, highlights: bool = False) -> Plate:
    """Any photo that `read_photo` takes, with its border if it has one. Grey and CMYK ones become sRGB.

    One with a gain map, or in PQ or HLG, gives its display picture, or with `highlights`, its linear light.
    """
    with resolved(source) as source:
        picture = read_picture(source)
        photo = as_photo(picture, source, _SMALL, scene_of(picture))
    light = picture.light() if highlights or picture.image is None else None
    if light is not None:
        light = light.contiguous()
        return Plate((light.mul_(photo.ceiling) if picture.is_raw else light).numpy(), photo)

    image = picture.image
    assert image
    profile = image.info.get("icc_profile") or None
    if image.mode == "CMYK" or (profile and not (image.mode.startswith("RGB") and _is_usable(profile))):
        return Plate(to_array(to_srgb(image, photo.name or UNNAMED)), photo)
    pixels = np.atleast_3d(to_array(image) if picture.deep is None else np.array(picture.deep))
    if pixels.shape[2] < 3:
        pixels = pixels[..., [0, 0, *range(pixels.shape[2])]]
    return Plate(np.ascontiguousarray(pixels), photo, profile)


def _is_usable(profile: bytes) -> bool:
    with suppress(OSError, ImageCms.PyCMSError):
        return bool(_from_srgb(profile))
    return False


def _from_srgb(profile: bytes) -> ImageCms.ImageCmsTransform:
    intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.BLACKPOINTCOMPENSATION
    return ImageCms.buildTransform(_SRGB, io.BytesIO(profile), "RGB", "RGB", intent, flags=flags)
