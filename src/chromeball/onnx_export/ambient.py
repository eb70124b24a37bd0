"""The twins, without branches, of what the finish step does to the ambient light. Tests hold them to the originals.

Invented detail is left out, since it is made to change no surface's irradiance.
"""

import math

import torch
from torch import Tensor

from chromeball.finish import exposure
from chromeball.light import harmonics
from chromeball.light.camera import pixel_centres
from chromeball.light.frame import directions, lookup, sample, solid_angles
from chromeball.onnx_export.operators import at_highest, quantile_among
from chromeball.onnx_export.view import HEIGHT, GraphLight, GraphView, reduced_map

_COARSE = exposure.HEIGHT


def matched_to_photo(smooth: Tensor, view: GraphView) -> Tensor:
    """Of `finish.exposure.matching_gain`, for a calibrated map of `exposure.HEIGHT`, which it applies."""
    usable = view.weight.ceil() * (1 - view.clipped)
    photo, weight = reduced_map(torch.cat([view.shown * usable, usable], -1), _COARSE).split([3, 1], -1)
    log_ratios = ((photo / weight.clamp(min=1e-9) + 1e-5) / (smooth + 1e-5)).log().clamp(-2.5, 2.5)
    rays = directions(_COARSE).flatten(0, 1)
    nearness = (exposure.SHARPNESS * (rays @ rays.T - 1)).clamp(min=-30).exp()
    sums, totals = (nearness @ torch.cat([log_ratios * weight, weight], -1).flatten(0, 1)).split([3, 1], -1)
    return smooth * (sums / (totals + 0.5)).exp().view_as(smooth)


def explain_ground(smooth: Tensor, key: GraphLight, view: GraphView, ground: Tensor) -> tuple[Tensor, GraphLight]:
    """Of `finish.exposure.explain_ground`. `ground` is the probability that each part of the photo shows it."""
    needed = math.pi / exposure.WHITEST_ALBEDO * _lit_ground(view, ground)
    up = view.camera.to_level()[1]
    rise = directions(_COARSE) @ up
    upward = (rise.clamp(min=0) * solid_angles(_COARSE))[..., None]
    from_photo = (reduced_map(view.shown * view.weight, _COARSE) * upward).sum((0, 1))
    from_outside = smooth * (1 - reduced_map(view.weight, _COARSE)) * upward
    from_key = key.irradiance * (key.direction @ up).clamp(min=0)

    adjustable = (4 * rise).clamp(0, 1)[..., None]
    spare = (from_outside * adjustable).sum((0, 1)) + from_key
    present = from_photo + from_outside.sum((0, 1)) + from_key
    growth = ((needed - present) / spare.maximum(0.1 * spare.max() + 1e-6)).max().clamp(min=0)
    return smooth * (1 + growth * adjustable), key._replace(irradiance=key.irradiance * (1 + growth))


def ambient_harmonics(smooth: Tensor, view: GraphView) -> Tensor:
    """Of the map with the photo drawn into it, in the level frame, and not yet windowed."""
    behind = lookup(smooth, directions(HEIGHT))
    shown = torch.lerp(view.shown, view.shown.maximum(behind), view.clipped)
    radiance = reduced_map(torch.lerp(behind, shown, view.weight), 64)
    basis = harmonics.basis(directions(64) @ view.camera.to_level().T) * solid_angles(64)[..., None]
    return basis.flatten(0, 1).T @ radiance.flatten(0, 1)


def windowed(coefficients: Tensor) -> Tensor:
    """Of `light.harmonics.window`: it tries every blur at once, and takes the least that is enough."""
    kept = torch.linspace(1, 0, 201)[:, None, None]
    blurred = coefficients * kept ** torch.tensor([0.0, 1, 1, 1, 3, 3, 3, 3, 3])[:, None]
    irradiance = harmonics.sh_irradiance(blurred, directions(32).flatten(0, 1))
    margin = 0.005 * math.pi * harmonics.CONSTANTS[0] * coefficients[0]
    is_enough = (irradiance - margin).amin((1, 2)) >= 0
    return at_highest(blurred, is_enough.float())


def _lit_ground(view: GraphView, ground: Tensor) -> Tensor:
    points = pixel_centres(*exposure.GROUND_SAMPLES).flatten(0, 1)
    is_below = view.camera.rays(points) @ view.camera.to_level()[1] < -0.03
    found = is_below & (sample(ground[..., None], points)[..., 0] > 0.5)
    colours = sample(view.picture, points).T
    of_ground = quantile_among(colours, found, exposure.LIT_GROUND)
    of_lower_part = quantile_among(colours, is_below & (points[..., 1] > 1 / 3), exposure.LIT_LOWER_PART)
    return torch.where(found.float().mean() > 0.03, of_ground, of_lower_part)[:, 0]
