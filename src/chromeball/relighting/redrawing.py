"""What the methods share that have a model redraw the subject: what it is shown, and how its picture is used."""

import gc
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import explain_out_of_memory
from chromeball.files.pictures import to_image
from chromeball.files.plates import Plate
from chromeball.files.subjects import Subject
from chromeball.light.colour import srgb_to_linear, to_bytes
from chromeball.models.devices import describe
from chromeball.progress import log
from chromeball.relighting.composite import backdrop, fill
from chromeball.relighting.conditions import Picture, cover, over_grey, stretch, truncated
from chromeball.relighting.detail import LightChange
from chromeball.relighting.settings import RelightSettings

T = TypeVar("T")


class ModelSlot:
    """Keeps the one diffusion model that was used last, since two need not fit on the device."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._model: Any = None
        self._key: Hashable = None

    def get(self, name: str, load: Callable[[], T], version: Hashable = None) -> T:
        if self._key != (name, version):
            log.info("%s on %s", name, describe(self.device))
            self._model = self._key = None
            gc.collect()  # the old model's caches refer to it
            self._model = load()
            self._key = (name, version)
        return self._model

    def explain_out_of_memory(self) -> AbstractContextManager[None]:
        remedy = "close other programs that use it, or choose a smaller --size"
        return explain_out_of_memory(remedy, device=self.device)


def shown_subject(subject: Subject, raw: bool, lift: int = 0) -> Picture:
    """The subject over grey, brighter by `lift` levels. With `raw` it is cropped to fit, as the authors do."""
    fit = cover if raw else stretch
    return cache(partial(fit, over_grey(subject.image, subject.matte, lift)))


def apply_redrawing(
    result: Plate,
    subject: Subject,
    shown: Image.Image,
    redrawn: Tensor,
    background: Plate | None,
    settings: RelightSettings,
) -> Plate:
    """Gives the full-size subject the change of light from `shown` to `redrawn`, which holds display values.

    A `background` has the result's size. Without one, the model's own stands behind the subject.
    """
    if settings.raw:
        return replace(result, pixels=truncated(redrawn).numpy())
    change = LightChange.between(subject, shown, srgb_to_linear(redrawn))

    def lit(rows: slice) -> Tensor:
        return change.applied(subject.plate.decode(subject.plate.pixels[rows]), rows)

    behind = None
    if not settings.cutout:
        behind = backdrop(result, background or _enlarged(redrawn, result))
    fill(result, subject.matte, lit, behind)
    return result


def _enlarged(redrawn: Tensor, result: Plate) -> Plate:
    image = stretch(to_image(to_bytes(redrawn)), result.size)
    return Plate(np.array(image), result.photo)
