"""The picture under several lights at once is the sum of the pictures under each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from chromeball.errors import require
from chromeball.files.inputs import PhotoSource, as_array
from chromeball.files.photos import read_photo
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject, as_subject, read_subject
from chromeball.relighting.composite import blank, fill


def mix(pictures: Sequence[Plate | PhotoSource], weights: Sequence[float | Sequence[float]] | None = None) -> Plate:
    """Adds up pictures of one subject under different lights, in linear light.

    The sum is exact for linear pictures. Those of 8 bits have lost whatever was clipped.

    Parameters
    ----------
    pictures
        Results of `relight`, or any pictures of one size. Arrays and tensors of floats are linear, as a
        result's `pixels` are.
    weights
        A factor for each picture, as one number or as linear RGB. By default each is 1.

    Returns
    -------
    Plate
        The sum in linear light, with the first picture's alpha.
    """
    stacked = isinstance(pictures, np.ndarray | torch.Tensor) and pictures.ndim == 4
    require(stacked or isinstance(pictures, list | tuple), "mix takes a list of pictures, such as [key, fill]")
    weights = [1.0] * len(pictures) if weights is None else weights
    require(np.iterable(weights), f"mix takes a list with a weight for each picture, such as [1, 0.5], not {weights!r}")
    require(len(pictures), "there are no pictures to mix")
    require(len(weights) == len(pictures), f"{len(pictures)} pictures need as many weights, not {len(weights)}")
    colours = [_colour(weight) for weight in weights]
    require(
        all(colour.shape in ((), (3,)) and colour.isfinite().all() for colour in colours),
        f"each weight must be one finite number, or three for red, green and blue, not {list(weights)}",
    )
    parts = [_part(each) for each in pictures]
    for number, part in enumerate(parts, 1):
        parts[0].check_fits(part.matte, f"picture {number}")

    def total(rows: slice) -> torch.Tensor:
        lights = [part.plate.rec709(rows) * colour for part, colour in zip(parts, colours, strict=True)]
        return torch.stack(lights).sum(0).clamp_(min=0)

    cutout = parts[0].alpha is not None
    result = replace(blank(parts[0], parts[0].plate, cutout, linear=True), kind="mix")
    fill(result, parts[0].matte, total, None if cutout else total)
    return result


def _colour(weight: float | Sequence[float]) -> torch.Tensor:
    try:
        return torch.as_tensor(weight, dtype=torch.float32)
    except (TypeError, ValueError):
        return torch.tensor(torch.nan)


def _part(picture: Plate | PhotoSource) -> Subject:
    picture = as_array(picture) if isinstance(picture, torch.Tensor) else picture
    if isinstance(picture, np.ndarray) and picture.dtype.kind == "f" and picture.ndim == 3:
        picture = Plate(picture.astype(np.float32), read_photo(picture.clip(0, 1), 16))
    return as_subject(picture, "the first") if isinstance(picture, Plate) else read_subject(picture)
