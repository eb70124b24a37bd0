"""The colour of a black body."""

import torch

from chromeball.light.colour import CIE_XYZ, luminance, to_rec709
from chromeball.light.lights import Triple


def black_body(kelvin: float) -> Triple:
    """Linear Rec. 709 with a luminance of 1, by Krystek's (1985) fit of the Planckian locus in CIE 1960 uv."""
    powers = torch.tensor([1, kelvin, kelvin**2], dtype=torch.float64)

    def polynomial(*coefficients: float) -> float:
        return float(powers @ powers.new_tensor(coefficients))

    u = polynomial(0.860117757, 1.54118254e-4, 1.28641212e-7) / polynomial(1, 8.42420235e-4, 7.08145163e-7)
    v = polynomial(0.317398726, 4.22806245e-5, 4.20481691e-8) / polynomial(1, -2.89741816e-5, 1.61456053e-7)
    xyz = torch.tensor([3 * u, 2 * v, 4 - u - 10 * v])
    colour = to_rec709(xyz, CIE_XYZ).clamp(min=0)
    red, green, blue = (colour / luminance(colour)).tolist()
    return red, green, blue
