"""The colours that sunlight can have."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from chromeball.finish.view import View
from chromeball.light.colour import luminance
from chromeball.light.lights import Light
from chromeball.light.shading import irradiance

EXTINCTION = torch.tensor([0.0, 0.039, 0.12])
"""How much more of green and blue than of red one air mass scatters away, as logarithms. It fits the training
panoramas' suns, which are balanced for daylight."""
LEEWAY = 0.2
"""Of a sun's blueness, above what its height and the photo's white balance suggest."""
SHADE_MARGIN = 0.25
"""The sky is bluer than the sun by at least this."""


def warm_sun(sun: Light, ambient: Tensor, view: View) -> Light:
    """Reddened, if need be, until it suits its height and the white balance, and its shade is bluer than it is."""
    up = view.camera.to_level()[1]
    colour = torch.tensor(sun.irradiance) + 1e-9
    air = air_mass(float(torch.tensor(sun.direction) @ up))
    by_height = max(_white_balance(view), 0) - 0.7 * float(EXTINCTION[2]) * air + LEEWAY
    by_sky = _blueness(irradiance(ambient, up[None])[0]) - SHADE_MARGIN
    excess = _blueness(colour) - min(by_height, by_sky)
    if excess <= 0:
        return sun
    colour = colour * (-excess * EXTINCTION / EXTINCTION[2]).exp()
    return replace(sun, irradiance=tuple((colour * sun.illuminance / luminance(colour)).tolist()))


def air_mass(sine_of_elevation: float) -> float:
    """The air that light crosses, as a multiple of that overhead, by Kasten and Young's (1989) formula."""
    sine = min(max(sine_of_elevation, 0.02), 1)
    return 1 / (sine + 0.50572 * (math.degrees(math.asin(sine)) + 6.07995) ** -1.6364)


def _white_balance(view: View) -> float:
    """The blueness that even the photo's warmer bright pixels have. Sky and shade are blue under any balance."""
    pixels = view.picture[::8, ::8].flatten(0, 1) + 0.01
    brightness = luminance(pixels)
    bright = pixels[(brightness >= brightness.median()) & (pixels.amin(-1) < 0.9)]
    return float((bright[:, 2] / bright[:, 0]).log().quantile(0.1)) if len(bright) else 0.0


def _blueness(colour: Tensor) -> float:
    return float(((colour[2] + 1e-9) / (colour[0] + 1e-9)).log())
