"""Linear Rec. 709 light, and the encodings that pictures hold it in."""

import torch
from torch import Tensor

PAPER_GAMMA = 2.4
"""DiffusionLight encodes its balls, and the photos it scores on, with this pure power."""

REC709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
"""The xy of red, green, blue and white."""
REC2020 = (0.708, 0.292, 0.170, 0.797, 0.131, 0.046, 0.3127, 0.3290)
DISPLAY_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060, 0.3127, 0.3290)
CIE_XYZ = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1 / 3, 1 / 3)

REFERENCE_WHITE_NITS = 203.0
"""What ITU-R BT.2408 shows a white surface at, in an HDR picture."""

_BRADFORD = ((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296))


def luminance(linear: Tensor) -> Tensor:
    return linear[..., 0] * 0.212671 + linear[..., 1] * 0.715160 + linear[..., 2] * 0.072169


def srgb_to_linear(srgb: Tensor) -> Tensor:
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


SRGB_LEVELS = srgb_to_linear(torch.arange(256) / 255)
"""The linear light of each 8-bit level."""


def linear_to_srgb(linear: Tensor) -> Tensor:
    """Display values in [0, 1]; light outside that range is clipped."""
    linear = linear.clamp(0, 1)
    power = linear.clamp(min=0.0031308).log().mul_(1 / 2.4).exp_()  # on a CPU, over twice as fast as `pow`
    return torch.minimum(linear * 12.92, (power * 1.055).sub_(0.055))  # the line lies below the curve up to their join


def to_bytes(display: Tensor) -> Tensor:
    """Values in [0, 1] as rounded 8-bit levels."""
    return (display.clamp(0, 1) * 255).round_().to(torch.uint8)


def pq_to_linear(signal: Tensor) -> Tensor:
    """The PQ curve of ITU-R BT.2100, from values in [0, 1] to light in which reference white is 1."""
    root = signal ** (32 / 2523)
    share_of_peak = ((root - 107 / 128).clamp(min=0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return share_of_peak * (10_000 / REFERENCE_WHITE_NITS)


def hlg_to_linear(signal: Tensor) -> Tensor:
    """The HLG curve of BT.2100, `(..., 3)`, as a display of 1,000 nits shows it. Reference white is 1."""
    logarithmic = (((signal - 0.55991073) / 0.17883277).exp() + 0.28466892) / 12
    scene = torch.where(signal <= 0.5, signal.square() / 3, logarithmic)
    brightness = scene @ scene.new_tensor([0.2627, 0.6780, 0.0593])
    return scene * brightness[..., None] ** 0.2 * (1000 / REFERENCE_WHITE_NITS)


def cineon_to_linear(signal: Tensor) -> Tensor:
    """Kodak's printing density, from values in [0, 1]. Of 1,023 levels, black is 95 and white is 685."""
    black = 10 ** ((95 - 685) / 300)
    return (10 ** ((1023 * signal - 685) / 300) - black) / (1 - black)


def roll_off(linear: Tensor, peak: float) -> Tensor:
    """Fits light that reaches `peak` under white. Hues, and all below half of white, stay as they are."""
    if peak <= 1:
        return linear
    brightest = linear.amax(-1, keepdim=True).clamp(min=0.5)
    above, room = 2 * brightest - 1, 2 * peak - 1
    fitted = 0.5 + 0.5 * above * (1 + above / room**2) / (1 + above)  # Reinhard's curve, with a white point
    return linear * (fitted / brightest)


def rgb_to_xyz(chromaticities: tuple[float, ...]) -> Tensor:
    """The 3x3 matrix, in float64, that takes white to a Y of 1."""
    x, y = torch.tensor(chromaticities, dtype=torch.float64).view(4, 2).T
    columns = torch.stack([x, y, 1 - x - y])
    primaries, white = columns[:, :3], columns[:, 3] / y[3]
    return primaries * torch.linalg.solve(primaries, white)


def to_rec709(linear: Tensor, chromaticities: tuple[float, ...]) -> Tensor:
    """Light with other primaries, such as ACES's, in ours.

    White stays white (Bradford adaptation), except in CIE XYZ, which states each colour outright.
    """
    theirs, ours = rgb_to_xyz(chromaticities), rgb_to_xyz(REC709)
    if not same_primaries(chromaticities[:6], CIE_XYZ[:6]):
        to_cones = torch.tensor(_BRADFORD, dtype=torch.float64)
        theirs, ours = to_cones @ theirs, to_cones @ ours
        theirs, ours = (cones / cones.sum(1, keepdim=True) for cones in (theirs, ours))
    return linear @ torch.linalg.solve(ours, theirs).T.to(linear)


def same_primaries(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return all(abs(one - other) < 1e-3 for one, other in zip(first, second, strict=True))
