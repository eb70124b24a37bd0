"""A subject's shape and the light that it was photographed in, by `instant`'s network."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.estimators.instant.edges import enlarge_along_edges
from chromeball.estimators.instant.engine import load_model
from chromeball.estimators.instant.inputs import FINE_TOKENS
from chromeball.estimators.instant.model import InstantModel
from chromeball.files.photos import Photo, fitted_size
from chromeball.files.pictures import to_image, to_tensor
from chromeball.finish.evidence import Evidence
from chromeball.finish.finish import finish
from chromeball.light.colour import luminance, to_bytes
from chromeball.light.fields import average, reduced
from chromeball.light.frame import directions, lookup
from chromeball.light.shading import irradiance
from chromeball.relighting.physical.cutout import Cutout

_SIDE = 320
_MARGIN = 0.2
"""Of plain grey around the subject, as in the cut-outs that the network learnt from."""
_GREY = 0.5
_SMOOTHING = 0.006
_SHARE_FROM_LIGHT = 0.65
"""How far the old shading follows the estimated light, and not the network's own map of it.

That map also holds the darkness of creases, which the new light would not put back, and some of the albedo.
"""
_SHARE_OF_TINT = 0.5
"""Of the estimated light's colour, which is easily confused with the subject's."""
_OPENNESS = 0.8
"""The share of a light that reaches a typical point, past the rest of the subject."""


class Intrinsics(NamedTuple):
    """Small `(rows, columns, 3)` fields that span a cutout's box."""

    normals: Tensor
    shading: Tensor
    """The subject's colour over its albedo, where its picture's white is 1."""


def estimate_intrinsics(cutout: Cutout, device: torch.device, models: Path | None) -> Intrinsics:
    columns, rows = size = fitted_size(*cutout.size, _SIDE)
    matte = reduced(cutout.subject.matte[..., None], size)
    display = to_tensor(cutout.subject.image.resize(size)) / 255
    left, top, right, bottom = (0 if is_cut else round(_MARGIN * _SIDE) for is_cut in cutout.cut_sides)
    picture = F.pad((display - _GREY) * matte, (0, 0, left, right, top, bottom)) + _GREY

    model = load_model(None, device, models)
    assert isinstance(model, InstantModel)
    photo = Photo(to_image(to_bytes(picture)), aspect=picture.shape[1] / picture.shape[0])
    (evidence,) = model([photo], FINE_TOKENS)
    maps = evidence.pixels
    assert maps and maps.normals is not None and maps.log_shading is not None

    fields = enlarge_along_edges(torch.dstack([maps.normals, maps.log_shading]), picture)
    inside = (matte / matte.max().clamp(min=1e-9)) ** 4 + 1e-12
    normals, log_shading = average(fields[top : top + rows, left : left + columns], inside, _SMOOTHING).split(3, -1)
    normals = F.normalize(normals, dim=-1)
    return Intrinsics(normals, _old_shading(evidence, normals, log_shading, inside))


def _old_shading(evidence: Evidence, normals: Tensor, log_shading: Tensor, inside: Tensor) -> Tensor:
    """From two estimates: the network's map of the shading, and its light on its normals."""

    def mean(field: Tensor) -> Tensor:
        return (field * inside).sum((0, 1)) / inside.sum()

    light = finish(evidence, None).radiance
    received = lookup(irradiance(light, directions(16), 16), normals).clamp(min=1e-6)
    log_received = luminance(received)[..., None].log()
    log_tint = mean(received.log() - log_received)
    from_light = log_received - mean(log_received) + mean(log_shading)
    blended = torch.lerp(log_shading, from_light, _SHARE_FROM_LIGHT)
    return (blended + _SHARE_OF_TINT * log_tint - math.log(_OPENNESS)).exp()
