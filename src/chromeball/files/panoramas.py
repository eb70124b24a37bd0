"""Folders of HDR panoramas, and how a panorama is told from a photo of the same shape."""

import re
from pathlib import Path

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.files.hdr import HDR_SUFFIXES
from chromeball.files.walk import find_all
from chromeball.light.colour import linear_to_srgb
from chromeball.light.exposure import gain_to
from chromeball.light.fields import reduced
from chromeball.progress import log

SEAM_SIZE = (256, 128)
_GRAIN = 0.3
"""A difference, in 8-bit levels, that means nothing."""
_EQUIRECTANGULAR = re.compile(rb"ProjectionType\W{1,4}equirectangular", re.IGNORECASE)


def is_marked_panorama(xmp: object) -> bool:
    """As 360-degree cameras and stitchers mark theirs."""
    return isinstance(xmp, bytes) and bool(_EQUIRECTANGULAR.search(xmp))


def seam_meets(levels: Tensor) -> bool:
    """Whether a display-encoded picture of `SEAM_SIZE` runs on from its right edge into its left.

    Plain, black or mirrored edges are alike too, but so are the columns further in, or they hold no detail.
    """
    levels = levels.float()
    seam, *apart = (_apart(levels, inset) for inset in (0, 2, 3, 4, 8))
    widening = 1.25 if seam < 2.5 * _near(levels) else 2.5  # JPEG's blocks leave a small step at a true seam
    detailed = float(levels[:, 0].std(0).mean()) > 8
    return detailed and seam < min(30, max(apart[:2]) / 1.1, max(apart[2:]) / widening)


def check_seam(path: Path, radiance: Tensor) -> None:
    """Warns of a map whose edges clearly do not meet. It may be a drawn one, so it is not refused."""
    edges = torch.cat([radiance[:, :2], radiance[:, -2:]], 1)
    edges = reduced(edges, (4, min(len(edges), SEAM_SIZE[1])))
    levels = 255 * linear_to_srgb(edges * gain_to(edges, 50, 0.18))
    if radiance.shape[1] >= 64 and _apart(levels, 0) > max(5 * _near(levels), 10):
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
