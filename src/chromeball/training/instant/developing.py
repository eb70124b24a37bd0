"""From linear views to photos as varied as people's: white balance, exposure, tone curve, sharpness and noise."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import pixel_centres
from chromeball.light.colour import linear_to_srgb, luminance, srgb_to_linear
from chromeball.light.frame import directions, energy
from chromeball.training.instant.dice import Dice
from chromeball.training.instant.losses import true_light
from chromeball.training.instant.views import Views

_STYLED_PANORAMAS, _STYLED_RENDERS = 0.45, 0.7
"""The shares of photos that have a camera's look. The rest are plain: linear light, clipped at white."""
_COLOURED_LIGHT = 0.18
"""The share of photos with a strong cast, such as that of tungsten or of dusk. Few panoramas have one."""
_TYPICAL_ALBEDO = 0.35
_BLACK = 2e-3


class _ToneCurve(NamedTuple):
    """Each is `(photos,)`."""

    white: Tensor
    """The linear value that a camera's shoulder brings to white. 1 is no shoulder."""
    is_gamma: Tensor
    """Whether it encodes with a plain gamma, and not as sRGB."""
    contrast: Tensor
    saturation: Tensor

    @classmethod
    def random(cls, styled: Tensor, dice: Dice) -> "_ToneCurve":
        return cls(
            white=torch.where(styled, dice.uniform(1, 12), 1),
            is_gamma=dice.happens(0.25),
            contrast=dice.uniform(0, 0.75) * styled,
            saturation=1 + dice.uniform(-0.2, 0.45) * styled,
        )

    def __call__(self, linear: Tensor) -> Tensor:
        white = _each(self.white)
        linear = linear * (1 + 0.3 * (white - 1) / white)
        linear = linear * (1 + linear / white) / (1 + linear)
        display = torch.where(_each(self.is_gamma), linear.clamp(0, 1) ** (1 / 2.4), linear_to_srgb(linear))
        display = torch.lerp(display, display.square() * (3 - 2 * display), _each(self.contrast))
        grey = luminance(display.movedim(1, -1))[:, None]
        return torch.lerp(grey, display, _each(self.saturation)).clamp(0, 1)

    def gain_at(self, level: Tensor) -> Tensor:
        """How much brighter than it is a grey of this luminance looks, leaving out clipping."""
        level = level.minimum(self.white)
        shown = srgb_to_linear(self(_each(level).expand(-1, 3, 1, 1)))[:, 0, 0, 0]
        return (shown + _BLACK) / (level + _BLACK)


def develop(views: Views, size: tuple[int, int], dice: Dice) -> tuple[Tensor, Views]:
    """sRGB photos of this height and width, and the views with their light brought to each photo's exposure."""
    balance = _white_balance(views, dice)
    linear = views.linear * balance[..., None, None]
    exposure = _exposure(linear, dice)
    linear = linear * _each(exposure)
    styled = dice.uniform(0, 1) < torch.where(views.is_rendered > 0, _STYLED_RENDERS, _STYLED_PANORAMAS)
    curve = _ToneCurve.random(styled, dice)
    display = curve(_unevenly_exposed(linear, styled, dice))

    shown = _luminances(srgb_to_linear(_sparse(display))).median(-1).values
    true = _luminances(_sparse(linear)).median(-1).values
    midtone_gain = (shown + _BLACK) / (true.clamp(max=1) + _BLACK)
    lit_gain = curve.gain_at(exposure * _lit_level(views))
    shoulder = torch.where(styled, (lit_gain / midtone_gain).clamp(0.35, 1), 1)
    exposed = _exposed(views, balance, exposure * midtone_gain, shoulder)
    return _through_lens(display, size, dice), exposed


def _lit_level(views: Views) -> Tensor:
    """The luminance of a typical matte object's best-lit side, of those that face the camera."""
    faces_camera = directions(views.fill.shape[1], views.fill.device).flatten(0, 1)[:, 2] > 0
    return _TYPICAL_ALBEDO / math.pi * luminance(true_light(views).irradiance)[:, faces_camera].amax(-1)


def _exposed(views: Views, balance: Tensor, gain: Tensor, shoulder: Tensor) -> Views:
    """The light that the network should give for a photo whose midtones show the scene times `gain`.

    A camera's shoulder holds lit things back from white. So the light from above is held back by as much, or an
    object that is rendered in linear light would burn out beside them.
    """
    rise = directions(views.fill.shape[1], gain.device)[..., 1:2]
    held_back = _each(shoulder) ** (0.5 + 4 * rise).clamp(0, 1)
    tint = balance * gain[:, None]
    return views._replace(
        fill=views.fill * held_back * tint[:, None, None],
        sun=views.sun * shoulder[:, None] * tint,
        shading=views.shading * gain[:, None, None],
    )


def _white_balance(views: Views, dice: Dice) -> Tensor:
    """A camera's own, which makes the light more or less white, and some error. Panoramas have had theirs."""
    light = energy(views.fill) / 2 + views.sun + 1e-12
    strength = dice.uniform(0.3, 1) * (dice.uniform(0, 1) < 0.2 + 0.45 * views.is_rendered)
    automatic = (luminance(light)[:, None] / light).clamp(0.3, 3) ** strength[:, None]
    is_coloured = dice.happens(_COLOURED_LIGHT)
    warm = torch.where(is_coloured, dice.normal(0.12, 0.3), dice.normal(0, 0.09))
    green = torch.where(is_coloured, dice.normal(0, 0.06), dice.normal(0, 0.025))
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


def _unevenly_exposed(linear: Tensor, styled: Tensor, dice: Dice) -> Tensor:
    """With a phone's lifted shadows, or a lens's dark corners."""
    logs = F.interpolate((linear[:, 1:2].clamp(max=4) + 0.01).log(), (6, 6), mode="bilinear", antialias=True)
    regions = F.interpolate(logs - logs.mean((2, 3), keepdim=True), linear.shape[2:], mode="bilinear")
    corners = pixel_centres(linear.shape[2], linear.shape[3], linear.device).square().mean(-1)
    lifting, vignetting = (dice.sometimes(0.25, dice.uniform(0, most)) * styled for most in (0.35, 0.6))
    return linear * (-_each(lifting) * regions - _each(vignetting) * corners).exp()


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
