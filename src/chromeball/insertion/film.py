"""The photo's softness and grain, measured so that the object can take them on."""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.plates import Plate
from chromeball.insertion.filters import gaussian_blur
from chromeball.insertion.layers import Layer, Rendering
from chromeball.insertion.placement import Window
from chromeball.light.colour import linear_to_srgb, srgb_to_linear

_EDGE_TILE, _EDGE_TILES = 96, 64
_FINE, _COARSE = 1.0, 2.5
"""The two blurs, in pixels, under which an edge's slope is compared."""
_LEAST_EDGE = 0.008
"""The slope under the coarse blur of a sharp step of 13 levels in 255."""
_SHARP_VARIANCE = 0.6
"""What the measure gives for a render's own edge, in square pixels, with a margin."""
_SOFTEST = 7.0
"""An edge that is blurred by more pixels than this is taken for shading."""
_GRAIN_TILE, _GRAIN_TILES = 16, 1500
_FLATTEST = 0.03
"""The share of tiles that is taken to show nothing but grain."""
_COARSEST_GRAIN = 0.15
"""In cycles a pixel. Whatever is coarser belongs to the scene."""
_MOST_GRAIN = 0.05
_TO_OPPONENT = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]), dim=1)
"""From RGB to brightness and two colour differences, whose grain is nearly independent."""


@dataclass(frozen=True)
class Grain:
    texture: Tensor
    """A square of it that tiles, in sRGB values from 0 to 1."""
    white: float

    def added(self, linear: Tensor, top: int, left: int) -> Tensor:
        """Colours with grain, for a patch whose corner is at this pixel of the picture."""
        rows = torch.arange(top, top + linear.shape[0]) % len(self.texture)
        columns = torch.arange(left, left + linear.shape[1]) % len(self.texture)
        shown = linear_to_srgb(linear / self.white)
        grainy = (shown + self.texture[rows][:, columns]).clamp(0, 1)
        return linear + self.white * (srgb_to_linear(grainy) - srgb_to_linear(shown))


def measure_grain(plate: Plate, white: float) -> Grain | None:
    """Noise with the spectrum of the photo's flattest parts. None if they are clean."""
    tiles = _tiles(plate, white, slice(0, plate.size[1]), _GRAIN_TILE, _GRAIN_TILES)
    brightness = tiles.mean((1, 2, 3))
    tiles = tiles[(brightness > 0.06) & (brightness < 0.92)]  # clipping hides grain
    if tiles.shape[1:3] != (_GRAIN_TILE, _GRAIN_TILE) or len(tiles) < 8:
        return None
    power = _spectra((tiles @ _TO_OPPONENT.T).permute(0, 3, 1, 2))
    frequency = torch.fft.fftfreq(_GRAIN_TILE)
    radius = frequency.hypot(frequency[:, None])
    variances, flattest = power.mean((1, 2, 3)).topk(max(int(_FLATTEST * len(power)), 4), largest=False)
    # Tiles of pure grain are all alike. Where the flattest are not, most of what they show is texture.
    evenness = (1.4 * variances[len(variances) // 6] / variances[-1].clamp(min=1e-12)).clamp(max=1)
    power = power[flattest].mean(0) * evenness**2
    power = power.minimum(power.mT)  # lines and stripes run one way, and grain does not
    band = (radius - _COARSEST_GRAIN).abs() < 0.05
    power = torch.where(radius < _COARSEST_GRAIN, power[:, band].mean(1)[:, None, None], power)

    texture = _noise_like(power) @ _TO_OPPONENT
    strength = float(texture.std())
    if strength < 0.4 / 255:  # no more than rounding to 8 bits leaves
        return None
    return Grain(texture * min(1, _MOST_GRAIN / strength), white)


def measure_softness(plate: Plate, white: float, foot_row: float) -> float:
    """How much softer than a render the photo's edges are, as a Gaussian blur's sigma in pixels.

    Ground in the same rows as the object's foot is as far from the lens, so its edges count first. They may all be
    soft shadows, so they count only up to a little more than the whole photo's softness.
    """
    height = plate.size[1]
    reach = max(height // 8, _EDGE_TILE // 2)
    foot_rows = slice(max(int(foot_row) - reach, 0), min(int(foot_row) + reach, height))
    overall = _softness(plate, white, slice(0, height)) or 0.0
    near_foot = _softness(plate, white, foot_rows)
    return overall if near_foot is None else min(near_foot, 1.5 * overall + 0.3)


def softened(rendering: Rendering, plate: Plate, white: float, foot_row: float) -> Rendering:
    """As soft as the photo."""
    sigma = measure_softness(plate, white, foot_row)
    if not sigma:
        return rendering
    body = rendering.body
    if not plate.is_linear:  # or a sun's glint would flood the object
        colour, cover = body.values.split([3, 1], -1)
        body = replace(body, values=torch.cat([colour.minimum(2 * cover), cover], -1))
    soft_change = _blurred(rendering.soft_change, sigma)
    sun_shadows = [_blurred(layer, sigma) for layer in rendering.sun_shadows]
    return replace(rendering, body=_blurred(body, sigma), soft_change=soft_change, sun_shadows=sun_shadows)


def _blurred(layer: Layer, sigma: float) -> Layer:
    window = layer.window
    already = (window.step**2 - 1) / 4  # the variance that coarse cells have once they are enlarged
    if sigma**2 <= already:
        return layer
    sigma = math.sqrt(sigma**2 - already) / window.step
    margin = math.ceil(3 * sigma)
    left, top = min(margin, window.left // window.step), min(margin, window.top // window.step)
    grown = Window(
        window.left - left * window.step,
        window.top - top * window.step,
        window.columns + left + margin,
        window.rows + top + margin,
        window.step,
    )
    # A side that the picture's edge cuts is not empty, and continues; the others are empty already.
    padded = F.pad(layer.values.permute(2, 0, 1), (left, margin, top, margin), "replicate").permute(1, 2, 0)
    return Layer(grown, gaussian_blur(padded, sigma))


def _tiles(plate: Plate, white: float, rows: slice, side: int, most: int) -> Tensor:
    """Up to about `most` squares of sRGB values, spread evenly over some rows: `(tiles, side, side, 3)`."""
    width, height = plate.size[0], rows.stop - rows.start
    side = min(side, width, height)
    spacing = max(side, math.isqrt(width * height // most))
    within = torch.arange(side)
    down = (torch.arange(rows.start, rows.stop - side + 1, spacing)[:, None] + within).numpy()
    across = (torch.arange(0, width - side + 1, spacing)[:, None] + within).numpy()
    levels = plate.pixels[down[:, None, :, None], across[None, :, None, :], :3]
    return linear_to_srgb(plate.decode(levels) / white).flatten(0, 1)


def _softness(plate: Plate, white: float, rows: slice) -> float | None:
    """None if these rows have too few edges to tell."""
    grey = _tiles(plate, white, rows, _EDGE_TILE, _EDGE_TILES).mean(-1, keepdim=True)
    variances = _edge_variances(grey)
    variances = variances[variances < _SOFTEST**2]
    if len(variances) < 30:
        return None
    return math.sqrt(max(float(variances.quantile(0.4)) - _SHARP_VARIANCE, 0))


def _edge_variances(grey: Tensor) -> Tensor:
    """The blur of the strongest edges, in square pixels.

    A step under a blur of variance v has a peak slope in proportion to 1 / sqrt(v). Its slopes under two more blurs
    therefore give v (Zhuo and Sim, 2011).
    """
    border = 8
    if grey.shape[1] <= 3 * border:
        return torch.empty(0)
    fine, coarse = (_slopes(gaussian_blur(grey, sigma)[..., 0]) for sigma in (_FINE, _COARSE))
    # A step is steepest at the same place under both blurs. A thin line is not, and would pass for sharper than it is.
    on_crest = (fine >= 0.97 * _nearby_peak(fine)) & (coarse >= 0.97 * _nearby_peak(coarse))
    inner = (slice(None), slice(border, -border), slice(border, -border))
    is_edge = (on_crest & (coarse > _LEAST_EDGE))[inner]
    fine, coarse = fine[inner][is_edge], coarse[inner][is_edge]
    strongest = coarse.argsort(descending=True)[: max(len(coarse) // 3, 30)]
    ratio = (fine[strongest] / coarse[strongest]).square().clamp(min=1.02)
    return (_COARSE**2 - ratio * _FINE**2) / (ratio - 1)


def _slopes(grey: Tensor) -> Tensor:
    return torch.hypot(*torch.gradient(grey, dim=(1, 2)))


def _nearby_peak(values: Tensor) -> Tensor:
    return F.max_pool2d(values, 3, 1, 1)


def _spectra(tiles: Tensor) -> Tensor:
    """The power of each tile at each frequency, without its even slope. Its mean is the tile's variance."""
    ramp = torch.linspace(-1, 1, tiles.shape[-1])
    tiles = tiles - tiles.mean((-2, -1), keepdim=True)
    for slope in (ramp, ramp[:, None]):
        tiles = tiles - slope * (tiles * slope).mean((-2, -1), keepdim=True) / slope.square().mean()
    return torch.fft.fft2(tiles, norm="ortho").abs().square()


def _noise_like(power: Tensor, side: int = 256) -> Tensor:
    """`(side, side, channels)` of noise with each channel's spectrum."""
    centred = torch.fft.fftshift(power.sqrt(), (-2, -1))
    amplitude = torch.fft.ifftshift(F.interpolate(centred[None], (side, side), mode="bilinear")[0], (-2, -1))
    white_noise = torch.randn(amplitude.shape, generator=torch.Generator().manual_seed(0))
    return torch.fft.ifft2(torch.fft.fft2(white_noise) * amplitude).real.permute(1, 2, 0)
