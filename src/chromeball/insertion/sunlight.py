"""How much of the sun reaches the object. A point of it is in shade if its own shadow would fall in shade."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from chromeball.finish.detail.swatches import ramp
from chromeball.insertion.filters import gaussian_blur
from chromeball.insertion.layers import Layer
from chromeball.insertion.placement import Viewpoint, Window
from chromeball.insertion.renderer import Renderer
from chromeball.insertion.shade import Shade
from chromeball.light.frame import sample
from chromeball.light.lights import Light

_CELLS = 12_000
_FURTHEST = 1.5
"""Shade further than this along the object's shadow may well be cast by something that stands beyond the object."""
_SOFTNESS = 0.05
"""Of a shadow's edge on the object, as a share of its size. It hides the doubt about where that edge lies."""
_NEGLIGIBLE = 0.2
"""A smaller share of shade, or of sunlight, is as likely to be an error."""


@dataclass(frozen=True)
class Sunlight:
    share: float
    """Over the whole object."""
    pattern: Layer | None = None
    """The share in each cell, if a shadow's edge crosses the object."""

    def over(self, window: Window) -> Tensor:
        """The pattern in another window's cells."""
        assert self.pattern
        low, high = torch.tensor(self.pattern.window.box).view(2, 2)
        return sample(self.pattern.values, 2 * (window.centres() - low) / (high - low) - 1)


def sunlight_on(renderer: Renderer, view: Viewpoint, sun: Light, shade: Shade) -> Sunlight:
    """How much of `sun` reaches the side of the object that `view` shows, given the photo's own `shade`."""
    window = view.window(renderer.outline, _CELLS)
    points, found = renderer.points_in_view(view, window)
    if not found.any():
        return Sunlight(round(float(_reaching(renderer.outline, view, sun, shade).mean())))
    reaching = _reaching(points, view, sun, shade) * found[..., None]
    share = float(reaching.sum() / found.sum())
    if min(share, 1 - share) < _NEGLIGIBLE:
        return Sunlight(round(share))
    blurred = gaussian_blur(torch.dstack([reaching, found]), _SOFTNESS * math.sqrt(found.sum()))
    pattern = ramp(blurred[..., :1] / blurred[..., 1:].clamp(min=1e-6), 0.2, 0.8)
    return Sunlight(share, Layer(window, pattern))


def _reaching(points: Tensor, view: Viewpoint, sun: Light, shade: Shade) -> Tensor:
    towards = torch.tensor(sun.direction)
    along = (points[..., 1:2] / towards[1]).clamp(max=_FURTHEST)
    on_ground = (points - towards * along) * torch.tensor([1, 0, 1])
    return sample(shade.sunlit[..., None], view.project(on_ground))
