"""Display-encoded pictures, through Pillow: read upright."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError
from torch import Tensor

from chromeball.errors import ChromeballError, cause, require_extra
from chromeball.files.sources import JPEG_BULK, MAX_PIXELS, check_file, check_size, holding
from chromeball.progress import log

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".avif", ".bmp", *HEIC_SUFFIXES)
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP", "GIF"]
_STRIP_PIXELS = 2**17
DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError)

warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata, and sizes that are checked here instead
if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit would refuse a 200-megapixel phone photo
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
if find_spec("pillow_heif"):
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.append("HEIF")


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """A picture whose size has been checked and whose pixels are not yet decoded. Decode them inside the block."""
    check_file(path)
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and garbles one that its tag turns sideways.
        with holding(path), path.open("rb") as file, Image.open(file, "r", _FORMATS) as image:
            check_size(path, *image.size, bulk=JPEG_BULK if image.format in ("JPEG", "MPO") else 1)
            yield image
    except Image.DecompressionBombError as error:
        raise ChromeballError(f"{path}: past the limit of {MAX_PIXELS // 10**6} megapixels; scale it down") from error
    except UnidentifiedImageError as error:
        with path.open("rb") as file:
            if "HEIF" not in _FORMATS and file.read(12)[4:] in _HEIC_BRANDS:
                require_extra(f"{path}: HEIC", "heic", "pillow_heif")
        raise ChromeballError(f"{path}: not a picture in a known format, or a damaged one") from error
    except DAMAGE as error:
        raise _damaged(path, error) from error


@contextmanager
def decoding(name: object) -> Iterator[None]:
    """Around the first use of a Pillow image that someone else opened."""
    try:
        yield
    except DAMAGE as error:
        raise _damaged(name, error) from error


def _damaged(name: object, error: Exception) -> ChromeballError:
    return ChromeballError(f"{name}: the file is truncated or damaged ({cause(error)})")


def upright(image: Image.Image) -> Image.Image:
    """Decoded and turned as its EXIF says, with 8-bit L, RGB or CMYK pixels (and alpha) in its own profile."""
    image.load()
    if orientation_of(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        info = {key: value for key, value in image.info.items() if key != "transparency"}
        image = Image.fromarray(((np.asarray(image).astype(np.int32).clip(0, 65535) + 128) // 257).astype(np.uint8))
        image.info = info
    grey = image.mode in ("1", "L", "LA", "La")
    mode = "CMYK" if image.mode == "CMYK" else ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    return image if image.mode == mode else image.convert(mode)


def orientation_of(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """As an EXIF orientation says."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def strips(size: tuple[int, int]) -> Iterator[slice]:
    """A picture's rows, few enough at a time to stay in the processor's cache."""
    width, height = size
    rows = max(_STRIP_PIXELS // width, 16)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def to_srgb(image: Image.Image, name: object) -> Image.Image:
    """An `upright` picture as sRGB: RGB, or RGBA if it has alpha."""
    colour = image.convert(image.mode[:-1]) if image.mode.endswith("A") else image
    if profile := image.info.get("icc_profile"):
        try:
            source, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
            intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.BLACKPOINTCOMPENSATION
            colour = ImageCms.buildTransform(source, srgb, colour.mode, "RGB", intent, flags=flags).apply(colour)
        except (OSError, ImageCms.PyCMSError):
            log.warning("%s: its colour profile is damaged or is not for its pixels; reading them as sRGB", name)
    colour = colour.convert("RGB")
    colour.info = {}
    if image.mode.endswith("A"):
        colour.putalpha(image.getchannel("A"))
    return colour


def to_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image))


def to_image(levels: Tensor) -> Image.Image:
    return Image.fromarray(levels.cpu().numpy())
