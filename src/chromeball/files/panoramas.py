"""Folders of HDR panoramas, and how a panorama is told from a photo of the same shape."""

from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.files.decoded import Picture, Projection
from chromeball.files.pictures import to_tensor
from chromeball.files.signatures import HDR_SUFFIXES
from chromeball.files.walk import find_all
from chromeball.light.colour import linear_to_srgb
from chromeball.light.exposure import gain_to
from chromeball.light.fields import reduced
from chromeball.progress import log

CUBE_MAP = "looks like a cube map; convert it to a 2:1 lat-long panorama, as OpenEXR's `exrenvmap -ll` does"
LOW_RANGE_PANORAMA = (
    "looks like a 360-degree panorama, but an 8-bit one with no highlights, so it is no probe; "
    "merge a bracket of it to HDR, or save an ordinary view of it for `chromeball estimate`"
)
_SEAM_SIZE = (256, 128)
_GRAIN = 0.3
"""A difference, in 8-bit levels, that means nothing."""


def why_not_a_photo(picture: Picture, shown: Image.Image | None) -> str | None:
    """For a map of all directions, what it is and the way out. `shown` is the picture for display, at any size."""
    if is_cube_map(picture):
        return CUBE_MAP
    if not is_panorama(picture, shown):
        return None
    sign = "its metadata says so" if picture.projection else "it is 2:1, and its left and right edges meet"
    if picture.linear is None and picture.gain_map is None:
        return f"{LOW_RANGE_PANORAMA} ({sign})"
    return (
        f"looks like a 360-degree panorama, not a photo ({sign}); "
        "it is a probe already, for `chromeball export` or --probe"
    )


def is_panorama(picture: Picture, shown: Image.Image | None) -> bool:
    """Whether it is 2:1, and either says that it is a lat-long map or has edges that meet."""
    width, height = picture.size
    if abs(width / height - 2) >= 0.005:
        return False
    if picture.projection is Projection.LAT_LONG:
        return True
    return shown is not None and _seam_meets(to_tensor(shown.resize(_SEAM_SIZE, reducing_gap=3).convert("RGB")))


def is_cube_map(picture: Picture) -> bool:
    """Whether a linear picture says that it is one, or holds six square faces in a strip or a cross."""
    if picture.projection is Projection.CUBE:
        return True
    if picture.linear is None or picture.image is not None or picture.is_raw:
        return False
    wide = picture.linear if picture.size[0] > picture.size[1] else picture.linear.transpose(0, 1)
    height, width = wide.shape[:2]
    if height < 8 or 3 * width != 4 * height:
        return height >= 8 and width == 6 * height
    step = max(1, height // 48)
    cells = [cell[1:-1:step, 1:-1:step] for row in wide.chunk(3) for cell in row.chunk(4, 1)]
    blank = torch.tensor([bool((cell == cell[:1, :1]).all()) for cell in cells]).view(3, 4)
    return not blank[1].any() and blank.sum(1).tolist() == [3, 0, 3] and blank[0].equal(blank[2])


def _seam_meets(levels: Tensor) -> bool:
    """Whether a display-encoded picture of `_SEAM_SIZE` runs on from its right edge into its left.

    Plain, black or mirrored edges are alike too, but so are the columns further in, or they hold no detail.
    """
    levels = levels.float()
    seam, *apart = (_apart(levels, inset) for inset in (0, 2, 3, 4, 8))
    widening = 1.25 if seam < 2.5 * _near(levels) else 2.5  # JPEG's blocks leave a small step at a true seam
    detailed = float(levels[:, 0].std(0).mean()) > 8
    return detailed and seam < min(30, max(apart[:2]) / 1.1, max(apart[2:]) / widening)


def seam_is_broken(radiance: Tensor) -> bool:
    """Whether a map's left and right edges clearly do not meet."""
    edges = torch.cat([radiance[:, :2], radiance[:, -2:]], 1)
    edges = reduced(edges, (4, min(len(edges), _SEAM_SIZE[1])))
    levels = 255 * linear_to_srgb(edges * gain_to(edges, 50, 0.18))
    return radiance.shape[1] >= 64 and _apart(levels, 0) > max(5 * _near(levels), 10)


def check_seam(path: Path, radiance: Tensor) -> None:
    """Warns of a map whose edges clearly do not meet. It may be a drawn one, so it is not refused."""
    if seam_is_broken(radiance):
        log.warning(
            "%s: its left and right edges do not meet, so it may be a photo and not a panorama; "
            "`chromeball estimate` makes a probe from a photo",
            path,
        )


def _apart(levels: Tensor, inset: int) -> float:
    """How much two columns differ that lie equally far in from either edge."""
    return float((levels[:, inset] - levels[:, -1 - inset]).abs().mean()) + _GRAIN


def _near(levels: Tensor) -> float:
    """How much the edges differ from their neighbours."""
    return float((levels[:, [0, -1]] - levels[:, [1, -2]]).abs().mean()) + _GRAIN


def list_panoramas(folder: Path) -> dict[str, Path]:
    """Every .exr and .hdr in a folder and below it, by its name without the suffix."""
    require(folder.is_dir(), f"{folder}: not a folder; give the folder that holds the panoramas")
    found: dict[str, Path] = {}
    for path in filter(Path.is_file, find_panoramas(folder)):
        require(path.stem not in found, f"{path}: has the same name as {found.get(path.stem)}; keep one of them")
        found[path.stem] = path
    require(found, f"{folder}: holds no .exr or .hdr files")
    return found


def find_panoramas(folder: Path) -> list[Path]:
    """Every .exr and .hdr in a folder and below it, sorted."""
    found = sorted(find_all(folder, HDR_SUFFIXES))
    require(found, f"{folder}: holds no .exr or .hdr files")
    return found
