"""How far a prediction is from the truth, in linear light and in the photo's own exposure."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.estimators.instant.light import PredictedLight, node_directions, node_solid_angles
from chromeball.estimators.instant.network import Prediction
from chromeball.estimators.instant.pixel_head import PredictedPixels
from chromeball.light.colour import PAPER_GAMMA, luminance
from chromeball.light.frame import angle_between
from chromeball.light.shading import wrapped_cosine
from chromeball.training.instant.views import Views

WEIGHTS = {
    "key": 1.0,
    "is_sun": 0.8,
    "is_outdoors": 0.2,
    "irradiance": 1.0,
    "ball": 0.8,
    "colour": 5.0,
    "contrast": 0.9,
    "layout": 0.5,
    "tint": 12.0,
    "shape": 2.0,
    "sun_strength": 0.5,
    "sun_colour": 3.0,
    "shadow": 0.6,
    "soft_size": 0.3,
    "camera": 1.0,
    "ground": 3.0,
    "normals": 3.0,
    "shading": 1.0,
    "sunlit": 2.0,
}
SUNNY_SHARE = 0.275
"""A key counts as a sun when it gives this share of the peak irradiance."""
_PER_DEGREE = (0.04, 0.08, 0.1)
"""Of error in the field of view, the pitch and the roll."""
_DARKEST = 1e-4


class TrueLight(NamedTuple):
    fill: Tensor
    """RGB at the nodes, without the sun."""
    irradiance: Tensor
    """RGB on a surface that faces each node."""
    towards_key: Tensor
    """The sun, or else the direction from which a surface gets most light."""
    sunny: Tensor
    """From 0 to 1, since a weak sun is neither."""


def true_light(views: Views) -> TrueLight:
    fill, nodes = views.fill.flatten(1, 2), node_directions(views.sun.device)
    irradiance = _from_ambient(fill) + _from_key(views.towards_sun, views.sun)
    peak, best = luminance(irradiance).max(-1)
    flux, towards = luminance(fill) * node_solid_angles(fill.device), nodes[best]
    for _ in range(3):  # the peak lies along the sum of all the light that reaches it
        sun = views.towards_sun * (luminance(views.sun) * ((towards * views.towards_sun).sum(-1) > 0))[:, None]
        towards = F.normalize((flux * (10 * towards @ nodes.T + 0.5).clamp(0, 1)) @ nodes + sun, dim=-1)
    sunny = ((luminance(views.sun) / (peak + 1e-12) - SUNNY_SHARE) / 0.04).sigmoid()
    return TrueLight(fill, irradiance, torch.where(sunny[:, None] > 0.5, views.towards_sun, towards), sunny)


def losses(prediction: Prediction, views: Views) -> dict[str, Tensor]:
    """A value for each photo, under each name in `WEIGHTS`."""
    light, truth = prediction.light, true_light(views)
    camera_errors = F.smooth_l1_loss(prediction.camera, views.camera, reduction="none")
    return {
        **_key_losses(light, truth, views),
        **_shading_losses(light, truth, views),
        **_reflection_losses(light, truth),
        **_pixel_losses(prediction.pixels, views),
        "is_outdoors": _cross_entropy(light.outdoor_log_odds, views.outdoors),
        "camera": camera_errors @ camera_errors.new_tensor(_PER_DEGREE),
    }


def _key_losses(light: PredictedLight, truth: TrueLight, views: Views) -> dict[str, Tensor]:
    nodes, areas = node_directions(truth.fill.device), node_solid_angles(truth.fill.device)
    cosines = truth.towards_key @ nodes.T
    sharpness = 35 + 45 * truth.sunny[:, None]
    near_key = (sharpness * cosines + areas.log()).softmax(-1)

    brightness = luminance(truth.fill)
    excess = (brightness - 2 * (brightness @ areas)[:, None] / (4 * math.pi)).clamp(min=0)
    source = (excess + 0.02 * brightness) * areas * (cosines > math.cos(math.radians(50)))
    centre = F.normalize(source @ nodes, dim=-1)
    radius = 1.3 * (source * angle_between(centre[:, None], nodes)).sum(-1) / (source.sum(-1) + 1e-12) + 0.05

    up = nodes[:, 1].clamp(min=0) * areas
    shadow = _shadow_depth(light.ambient, light.sun, views.towards_sun, up)
    true_shadow = _shadow_depth(truth.fill, views.sun, views.towards_sun, up)
    has_sun = truth.sunny * (truth.sunny > 0.01)
    return {
        "key": -(near_key * light.key_log_probabilities).sum(-1),
        "is_sun": _cross_entropy(light.sun_log_odds, truth.sunny),
        "sun_strength": has_sun * (_log_luminance(light.sun) - _log_luminance(views.sun)).abs(),
        "sun_colour": has_sun * _colour_error(light.sun, views.sun),
        "shadow": has_sun * (shadow - true_shadow).abs(),
        "soft_size": (1 - truth.sunny) * (light.soft_radius / radius).log().abs(),
    }


def _shading_losses(light: PredictedLight, truth: TrueLight, views: Views) -> dict[str, Tensor]:
    """Both kinds of key are scored: the sun where there is one, and the soft key where that would be chosen."""
    nodes, shares = node_directions(truth.fill.device), node_solid_angles(truth.fill.device) / (4 * math.pi)
    ambient = _from_ambient(light.ambient)
    with_sun = ambient + _from_key(views.towards_sun, light.sun)
    with_soft_key = ambient + _from_key(light.towards_key, light.soft_key, light.soft_radius.detach())
    both = torch.stack([with_sun, with_soft_key])
    sun_weight = truth.sunny * (0.5 + 0.5 * light.sun_log_odds.detach().sigmoid())
    weights = torch.stack([sun_weight, 1 - sun_weight])

    logs, true_logs = _log_luminance(both), _log_luminance(truth.irradiance)
    facing = 4 * shares * nodes[:, 2].clamp(min=0)
    upward = shares * (0.5 + 2 * nodes[:, 1].clamp(min=0))
    errors = {
        "irradiance": (logs - true_logs).abs() @ shares,
        "ball": (_log_luminance(facing @ both) - _log_luminance(facing @ truth.irradiance)).abs(),
        "colour": _colour_error(both, truth.irradiance) @ upward,
        "contrast": (logs.amax(-1) - logs.amin(-1) - true_logs.amax(-1) + true_logs.amin(-1)).abs(),
    }
    floor = 0.02 * luminance(shares @ truth.fill)[:, None, None] + _DARKEST
    layout = ((light.ambient + floor) / (truth.fill + floor)).log()
    layout = (layout - (shares @ layout).mean(-1)[:, None, None].detach() / 2).abs().mean(-1) @ shares
    return {name: (weights * error).sum(0) for name, error in errors.items()} | {"layout": layout}


def _reflection_losses(light: PredictedLight, truth: TrueLight) -> dict[str, Tensor]:
    """On the maps as a display shows them, where the dim directions count too. A sun is too small to matter here."""
    nodes, areas = node_directions(truth.fill.device), node_solid_angles(truth.fill.device)
    shares = areas / (4 * math.pi)
    sharpness = 3 / light.soft_radius[:, None].square()
    lobe = (sharpness * (light.towards_key @ nodes.T - 1)).exp()
    lobe = (1 - truth.sunny[:, None]) * lobe / (lobe @ areas)[:, None]
    whole = light.ambient + lobe[..., None] * light.soft_key[:, None]

    shown = (torch.stack([whole, truth.fill]) + 1e-3) ** (1 / PAPER_GAMMA)
    blurred = _from_ambient(shown)
    ours, theirs = blurred / (shares @ blurred).mean(-1)[..., None, None]
    return {
        "tint": (_colour_error(*shown) + 2 * _colour_error(ours, theirs)) @ shares / 3,
        "shape": (ours - theirs).abs().mean(-1) @ shares,
    }


def _pixel_losses(pixels: PredictedPixels, views: Views) -> dict[str, Tensor]:
    surface = (views.surface > 0.9).float()
    things = surface * (1 - 0.7 * views.ground)  # the ground's normal is easy, and there is much of it

    def mean_over(weights: Tensor, errors: Tensor) -> Tensor:
        return (weights * errors).mean((1, 2)) / (weights.mean((1, 2)) + 0.05)

    shading = pixels.log_shading - (views.shading + 2e-3).log()
    overall = mean_over(surface, shading)[:, None, None]
    errors = {
        "ground": _cross_entropy(pixels.ground_log_odds, views.ground).mean((1, 2)),
        "sunlit": _cross_entropy(pixels.sunlit_log_odds, views.sunlit).mean((1, 2)),
        "normals": mean_over(things, ((pixels.normals - views.normals).square().sum(-1) + 1e-4).sqrt()),
        "shading": mean_over(surface, (shading - 0.6 * overall).abs()),
    }
    return {name: error * views.is_rendered for name, error in errors.items()}


def _from_ambient(radiance: Tensor) -> Tensor:
    return _cosine_transport(radiance.device) @ radiance


def _from_key(towards: Tensor, irradiance: Tensor, radius: Tensor | None = None) -> Tensor:
    """A wide source reaches a little past the edge of the lit side."""
    cosines = towards @ node_directions(towards.device).T
    wrap = 0.0 if radius is None else (0.4 * radius[:, None]).square()
    return wrapped_cosine(cosines, wrap)[..., None] * irradiance[:, None]


def _shadow_depth(ambient: Tensor, sun: Tensor, towards_sun: Tensor, up: Tensor) -> Tensor:
    shade = luminance(up @ ambient) + _DARKEST
    return (1 + luminance(sun) * towards_sun[:, 1].clamp(min=0.05) / shade).log()


def _colour_error(guess: Tensor, truth: Tensor) -> Tensor:
    """About the angle between two colours, in radians, with a gradient everywhere."""
    apart = F.normalize(guess + 1e-8, dim=-1) - F.normalize(truth + 1e-8, dim=-1)
    return (apart.square().sum(-1) + 1e-5).sqrt()


def _log_luminance(colour: Tensor) -> Tensor:
    return (luminance(colour) + _DARKEST).log()


def _cross_entropy(log_odds: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(log_odds, truth, reduction="none")


@cache
def _cosine_transport(device: torch.device) -> Tensor:
    nodes = node_directions(device)
    return (nodes @ nodes.T).clamp(min=0) * node_solid_angles(device)
