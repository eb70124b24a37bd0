"""Linear Rec. 709 light, and the encodings that pictures hold it in."""

import torch
from torch import Tensor

PAPER_GAMMA = 2.4
"""DiffusionLight encodes its balls, and the photos it scores on, with this pure power."""

REC709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
"""The xy of red, green, blue and white."""

_BRADFORD = ((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296))


def luminance(linear: Tensor) -> Tensor:
    return linear[..., 0] * 0.212671 + linear[..., 1] * 0.715160 + linear[..., 2] * 0.072169


def srgb_to_linear(srgb: Tensor) -> Tensor:
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: Tensor) -> Tensor:
    """Display values in [0, 1]; light outside that range is clipped."""
    linear = linear.clamp(0, 1)
    curved = (linear.clamp(min=0.003).log() / 2.4).exp()  # on a CPU, over twice as fast as a power
    return torch.where(linear <= 0.0031308, linear * 12.92, 1.055 * curved - 0.055)


def to_bytes(display: Tensor) -> Tensor:
    """Values in [0, 1] as rounded 8-bit levels."""
    return (display.clamp(0, 1) * 255).round().to(torch.uint8)


def to_rec709(linear: Tensor, chromaticities: tuple[float, ...]) -> Tensor:
    """Light with other primaries, such as ACES's, in ours. White stays white (Bradford adaptation)."""

    def to_cones(xy: tuple[float, ...]) -> Tensor:
        x, y = torch.tensor(xy, dtype=torch.float64).view(4, 2).T
        cones = torch.tensor(_BRADFORD, dtype=torch.float64) @ torch.stack([x, y, 1 - x - y])
        primaries, white = cones[:, :3], cones[:, 3]
        return primaries * torch.linalg.solve(primaries, white) / white[:, None]

    return linear @ torch.linalg.solve(to_cones(REC709), to_cones(chromaticities)).T.to(linear)
