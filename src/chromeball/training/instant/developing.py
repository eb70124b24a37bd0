"""From linear views to photos as varied as people's: white balance, exposure, tone curve, sharpness and noise."""

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import pixel_centres
from chromeball.light.colour import linear_to_srgb, luminance, srgb_to_linear
from chromeball.light.frame import energy
from chromeball.training.instant.dice import Dice
from chromeball.training.instant.views import Views


def develop(views: Views, size: tuple[int, int], dice: Dice) -> tuple[Tensor, Views]:
    """sRGB photos of this height and width, and the views with their light brought to each photo's exposure."""
    balance = _white_balance(views, dice)
    linear = views.linear * balance[..., None, None]
    exposure = _exposure(linear, dice)
    linear = linear * _each(exposure)
    display = _tone_curve(linear, dice)
    shown = _luminances(srgb_to_linear(_sparse(display))).median(-1).values
    true = _luminances(_sparse(linear)).median(-1).values
    gain = exposure * ((shown + 2e-3) / (true.clamp(max=1) + 2e-3))
    tint = balance * gain[:, None]
    exposed = views._replace(
        fill=views.fill * tint[:, None, None], sun=views.sun * tint, shading=views.shading * gain[:, None, None]
    )
    return _through_lens(display, size, dice), exposed


def _white_balance(views: Views, dice: Dice) -> Tensor:
    """A camera's own, which makes the light more or less white, and some error. Panoramas have had theirs."""
    light = energy(views.fill) / 2 + views.sun + 1e-12
    strength = dice.uniform(0.3, 1) * (dice.uniform(0, 1) < 0.2 + 0.45 * views.is_rendered)
    automatic = (luminance(light)[:, None] / light).clamp(0.3, 3) ** strength[:, None]
    warm, green = dice.normal(0, 0.09), dice.normal(0, 0.025)
    balance = automatic * torch.stack([warm, green, -warm], -1).exp()
    return balance / luminance(balance)[:, None]


def _exposure(linear: Tensor, dice: Dice) -> Tensor:
    """For the mean, for the highlights, or in between."""
    brightness = _luminances(_sparse(linear))
    bright, brightest = brightness.quantile(brightness.new_tensor([0.95, 0.99]), -1) + 1e-12
    metered = 0.2 * dice.normal(0, 0.35).exp() / (brightness.minimum(bright[:, None]).mean(-1) + 1e-12)
    unclipped = dice.uniform(0.55, 1.1) / brightest
    care = dice.sometimes(0.2, torch.ones_like(bright), dice.sometimes(0.25, dice.uniform(0, 1)))
    return torch.lerp(metered.log(), unclipped.log(), care).exp()


def _tone_curve(linear: Tensor, dice: Dice) -> Tensor:
    """Half are plain. The rest have a camera's shoulder, contrast and saturation, or a phone's lifted shadows."""
    styled = dice.happens(0.5)
    logs = F.adaptive_avg_pool2d((linear[:, 1:2].clamp(max=4) + 0.01).log(), 6)
    regions = F.interpolate(logs - logs.mean((2, 3), keepdim=True), linear.shape[2:], mode="bilinear")
    corners = pixel_centres(linear.shape[2], linear.shape[3], linear.device).square().mean(-1)
    lifting, vignetting = (dice.sometimes(0.25, dice.uniform(0, most)) * styled for most in (0.35, 0.6))
    linear = linear * (-_each(lifting) * regions - _each(vignetting) * corners).exp()

    white = torch.where(styled, dice.uniform(1, 12), 1)
    linear = linear * _each(1 + 0.3 * (white - 1) / white)
    linear = linear * (1 + linear / _each(white)) / (1 + linear)
    display = torch.where(_each(dice.happens(0.25)), linear.clamp(0, 1) ** (1 / 2.4), linear_to_srgb(linear))
    display = torch.lerp(display, display.square() * (3 - 2 * display), _each(dice.uniform(0, 0.75) * styled))
    grey = luminance(display.movedim(1, -1))[:, None]
    return torch.lerp(grey, display, _each(1 + dice.uniform(-0.2, 0.45) * styled)).clamp(0, 1)


def _through_lens(display: Tensor, size: tuple[int, int], dice: Dice) -> Tensor:
    """Softened or sharpened at random, so that neither tells a narrow lens from a wide one."""
    display = F.interpolate(display, size, mode="bicubic", antialias=True)
    blurred = F.avg_pool2d(F.avg_pool2d(F.pad(display, (1, 1, 1, 1), "replicate"), 2, 1), 2, 1)
    display = torch.lerp(display, blurred, _each(dice.sometimes(0.7, dice.uniform(-0.9, 1))))
    grain = _each(dice.sometimes(0.4, dice.uniform(0, 0.015))) * dice.noise(*display.shape)
    return ((display + grain).clamp(0, 1) * 255).round() / 255


def _sparse(pictures: Tensor) -> Tensor:
    return pictures[..., ::6, ::6]


def _luminances(pictures: Tensor) -> Tensor:
    return luminance(pictures.movedim(1, -1)).flatten(1)


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None]
