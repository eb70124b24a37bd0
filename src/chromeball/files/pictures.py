"""Pillow's images: turned upright, converted to sRGB, and passed to and from tensors."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms
from torch import Tensor

from chromeball.errors import ChromeballError, cause
from chromeball.files.sources import explain_too_large
from chromeball.light.fields import strips
from chromeball.progress import log

PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp"),
    *(".avif", ".heic", ".heif", ".hif", ".jxl", ".psd", ".psb", ".dpx"),
)
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)
"""What decoders raise for a file that they cannot follow."""
_D50 = (0.3457, 0.3585)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def decoding(name: object, *also: type[Exception]) -> Iterator[None]:
    """Around a decoder's work. Its failures, and those that it `also` has, become one line."""
    try:
        with explain_too_large(name):
            yield
    except Image.DecompressionBombError as error:
        raise ChromeballError(f"{name}: has more pixels than Pillow's MAX_IMAGE_PIXELS; scale it down") from error
    except NotImplementedError as error:
        raise ChromeballError(f"{name}: is of a kind that cannot be read ({cause(error)})") from error
    except DAMAGE + also as error:
        raise damaged(name, cause(error)) from error


def damaged(name: object, reason: str) -> ChromeballError:
    return ChromeballError(f"{name}: the file is truncated or damaged ({reason})")


def upright(image: Image.Image, orientation: int | None = None) -> Image.Image:
    """Decoded and turned, with 8-bit L, RGB or CMYK pixels (and alpha) in its own profile.

    The `orientation` is EXIF's, and by default the image's own.
    """
    image.load()
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        levels = to_eight_bits(np.asarray(image).clip(0, 65535).astype(np.uint16))
        orientation, info = orientation or orientation_of(image), image.info
        image = Image.fromarray(levels)
        image.info = {key: value for key, value in info.items() if key != "transparency"}
    if (turn := _TURNS.get(orientation or orientation_of(image))) is not None:
        image = image.transpose(turn)
    grey = image.mode in ("1", "L", "LA", "La")
    mode = "CMYK" if image.mode == "CMYK" else ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    return image if image.mode == mode else image.convert(mode)


def orientation_of(image: Image.Image) -> int:
    """By its EXIF or XMP. If those are unreadable, it stands as it is stored."""
    with suppress(*DAMAGE, TypeError, Warning):
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def to_eight_bits(levels: np.ndarray) -> np.ndarray:
    """Of uint8 or uint16."""
    return levels if levels.dtype == np.uint8 else (levels >> 8).astype(np.uint8)


def profile_primaries(profile: bytes | None) -> tuple[float, ...] | None:
    """The xy of an ICC profile's red, green, blue and white, if it has them."""
    with suppress(OSError, TypeError, ImageCms.PyCMSError):
        parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile or b"")).profile
        colorants = (parsed.red_colorant, parsed.green_colorant, parsed.blue_colorant)
        return (*(value for colorant in colorants for value in colorant[1][:2]), *_D50)  # type: ignore[index]
    return None


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """As an EXIF orientation says."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def to_srgb(image: Image.Image, name: object) -> Image.Image:
    """An `upright` picture as sRGB: RGB, or RGBA if it has alpha."""
    colour = image.convert(image.mode[:-1]) if image.mode.endswith("A") else image
    if profile := image.info.get("icc_profile"):
        try:
            source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
            intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.BLACKPOINTCOMPENSATION
            colour = ImageCms.buildTransform(source, srgb, colour.mode, "RGB", intent, flags=flags).apply(colour)
        except (OSError, ImageCms.PyCMSError):
            log.warning("%s: its colour profile is unreadable or is not for its pixels; reading them as sRGB", name)
    colour = colour.convert("RGB")
    colour.info = {}
    if image.mode.endswith("A"):
        colour.putalpha(image.getchannel("A"))
    return colour


def to_array(image: Image.Image) -> np.ndarray:
    """`np.array(image)`, a strip at a time, since that makes two more copies of all that it is given."""
    first, *others = strips(image.size)
    if not others:
        return np.array(image)

    def strip(rows: slice) -> np.ndarray:
        return np.asarray(image.crop((0, rows.start, image.width, rows.stop)))

    top = strip(first)
    pixels = np.empty((image.height, *top.shape[1:]), top.dtype)
    pixels[first] = top
    for rows in others:
        pixels[rows] = strip(rows)
    return pixels


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(to_array(image))


def to_image(levels: Tensor) -> Image.Image:
    return Image.fromarray(levels.cpu().numpy())
