"""The sun as a shiny ball shows it. Its true image is a small part of a pixel, and would fall between the rays."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from chromeball.insertion.illumination import Illumination
from chromeball.light.frame import lookup, lookup_in
from chromeball.light.lights import Light

Sky = Callable[[Tensor], Tensor]
"""From `(rays, 3)` unit vectors to the RGB radiance that they find."""


def sky_with_glints(light: Illumination, cells_across: float) -> Sky:
    """The sky for a ball that is `cells_across` wide in the picture.

    Each sun is spread over a disc whose image is at least one cell wide, and keeps its energy.
    """
    # A mirror ball's image holds all directions, and gives equal areas to equal solid angles.
    solid_angle = 4 * math.pi / max(cells_across, 2) ** 2
    least_cosine = 1 - solid_angle / (2 * math.pi)
    discs = []
    for sun in light.suns:
        if _cosine_at_edge(sun) > least_cosine:
            towards = torch.tensor(sun.direction)
            behind = lookup(light.sky, towards[None])
            discs.append((towards[:, None], behind + torch.tensor(sun.irradiance) / solid_angle))
    whole_map = lookup_in(light.radiance)

    def along(rays: Tensor) -> Tensor:
        radiance = whole_map(rays)
        for towards, disc in discs:
            radiance = torch.where(rays @ towards > least_cosine, disc, radiance)
        return radiance

    return along


def _cosine_at_edge(sun: Light) -> float:
    return math.cos(math.radians(sun.angular_diameter_degrees) / 2)
