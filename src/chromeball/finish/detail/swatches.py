"""The parts of a photo that scenery is built from: a backdrop, a patch of ground and a patch of sky.

Pictures here are planes, `(channels, rows, columns)`, on which arithmetic is several times as fast.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.finish.view import horizon_share
from chromeball.light.camera import Camera
from chromeball.light.exposure import clipping, percentile

_BLACK = 0.004
"""Added before a logarithm is taken, so that noise in the shadows does not count as texture."""
_CELLS = (24, 32)
"""The grid on which parts of the photo are judged."""
_MOST_TINT = 0.45
"""How far a backdrop's log colour may stray from its typical one. A copy of a bright red bus would be noticed."""


class Patch(NamedTuple):
    """A surface is `colour * (1 + tint * texture)`."""

    colour: Tensor
    texture: Tensor
    """`(rows, columns)`, around 0."""
    tint: Tensor
    """How much each channel follows the texture: clouds are whiter than the sky, and shadows bluer than the sun."""


class Swatches(NamedTuple):
    backdrop: Tensor
    """What stands around the camera, from its foot to the top of the photo, with its lights put out.

    It is premultiplied RGBA, and clear where the sky shows.
    """
    columns: Tensor
    """Steps across the backdrop, from -1 to 1, that hurry past the photo's subject."""
    wall: Tensor
    """The typical colour of the backdrop's upper half."""
    ground: Patch
    sky: Patch | None
    shows_horizon: bool


def cut_swatches(picture: Tensor, lights: Tensor, ground: Tensor | None, camera: Camera, outdoors: bool) -> Swatches:
    """From a small linear photo, its `find_lights`, and where it is likely to show ground, if that is known."""
    horizon = horizon_share(camera)
    picture, lights = _upright(torch.cat([picture, lights[None]]), camera, picture.shape[1:]).split(3)
    cells = F.adaptive_avg_pool2d(picture, _CELLS)
    heights = _heights(_CELLS[0])
    likely_ground = (ramp(heights - min(horizon, 0.7), 0, 0.12) * heights).expand(_CELLS)
    if ground is not None:
        likely_ground = likely_ground * (_upright(ground[None], camera, _CELLS)[0] + 0.02)

    foot = max(horizon + 0.08, 0.4) if outdoors else max(horizon + 0.35, 0.7)
    rows = min(math.ceil(foot * picture.shape[1]), picture.shape[1])
    sky = _sky_mask(picture, horizon) if outdoors else None
    solid = torch.ones(rows, picture.shape[2]) if sky is None else 1 - sky[:rows]
    upper = slice(math.ceil(rows / 2))
    wall = _typical_colour(picture[:, upper, ::2], (solid * (1 - clipping(picture[1, :rows])))[upper, ::2])
    unlit = torch.lerp(picture, picture.minimum(wall[:, None, None]), lights)
    backdrop = _muted(unlit[:, :rows], wall)

    sky_patch = None
    if sky is not None:
        sky_patch = _plainest_patch(picture, cells, F.adaptive_avg_pool2d(sky[None], _CELLS)[0] ** 4, (5, 16))
    return Swatches(
        backdrop=torch.cat([backdrop * solid, solid[None]]),
        columns=_avoiding_subject(cells),
        wall=wall,
        ground=_plainest_patch(picture, cells, likely_ground, (6, 14)),
        sky=sky_patch,
        shows_horizon=horizon > 0.05,
    )


def find_lights(picture: Tensor) -> Tensor:
    """A soft mask of the lamps, suns, windows and glints, and of the glow around them, `(rows, columns)`."""
    brightest = picture.amax(0, keepdim=True)
    cores = clipping(brightest) * ramp(brightest / (brightest[:, ::2, ::2].median() + _BLACK), 1.3, 1.7)
    grown = F.max_pool2d(F.adaptive_max_pool2d(cores, _CELLS), 3, 1, 1)
    return F.interpolate(grown[None], picture.shape[1:], mode="bilinear")[0, 0]


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """From 0 to 1 as the values go from `start` to `end`."""
    return ((values - start) / (end - start)).clamp_(0, 1)


def _upright(picture: Tensor, camera: Camera, size: tuple[int, ...]) -> Tensor:
    """Turned until its horizon is level."""
    roll = math.radians(camera.roll_degrees)
    cosine, sine = math.cos(roll), math.sin(roll)
    turn = torch.tensor([[cosine, sine / camera.aspect, 0], [-sine * camera.aspect, cosine, 0]])
    points = F.affine_grid(turn[None], [1, 1, *size], align_corners=False)
    return F.grid_sample(picture[None], points, padding_mode="reflection", align_corners=False)[0]


def _sky_mask(picture: Tensor, horizon: float) -> Tensor | None:
    """Sky is above the horizon, and is bright or blue. Unless it is smooth along the top, the photo shows none."""
    red, green, blue = picture
    top = slice(len(blue) // 8 + 1)
    bluest = percentile(blue[top].flatten(), 90).clamp(min=0.15)
    is_blue = ramp(blue / bluest, 0.4, 0.6) * ramp(blue / (red + _BLACK), 0.8, 0.95)
    sky = is_blue.maximum(ramp(green, 0.5, 0.65)) * ramp(horizon - _heights(len(blue)), -0.03, 0.01)
    is_smooth = blue[top].diff(prepend=blue[top, :1]).abs() < 0.03 * bluest
    return sky if (sky[top] * is_smooth).mean() > 0.15 else None


def _muted(picture: Tensor, typical: Tensor) -> Tensor:
    logs = ((picture + _BLACK) / typical[:, None, None]).log_()
    brightness = logs.mean(0)
    tint = logs.sub_(brightness).div_(_MOST_TINT).tanh_().mul_(_MOST_TINT)
    return tint.add_(brightness).exp_().mul_(typical[:, None, None])


def _avoiding_subject(cells: Tensor) -> Tensor:
    """A subject is unlike the photo's sides. Its columns get few steps, so that its copies are slivers."""
    logs = (cells[:, _CELLS[0] // 4 :] + 0.02).log()
    sides = torch.cat([logs[..., :5], logs[..., -5:]], -1).median(-1, keepdim=True).values
    oddness = F.avg_pool1d(_unlikeness(logs - sides).mean(0)[None], 3, 1, 1, count_include_pad=False)[0]
    usual = percentile(oddness, 35)
    widths = 0.05 + (-2 * (oddness - usual).clamp(min=0) / (usual + 0.1)).exp()
    edges = F.pad(widths.cumsum(0), (1, 0)) / widths.sum()
    steps = torch.linspace(0, 1, 128)
    cell = torch.bucketize(steps, edges[1:-1])
    return (cell + (steps - edges[cell]) / edges.diff()[cell]) * (2 / len(widths)) - 1


def _plainest_patch(picture: Tensor, cells: Tensor, likely: Tensor, size: tuple[int, int]) -> Patch:
    """The window of `size` cells that holds most of a surface, and least of anything else."""
    colour = _typical_colour(cells, likely)
    likely = likely / likely.max().clamp(min=1e-6)
    unlike = _unlikeness(((cells + _BLACK) / colour[:, None, None]).log())
    costs = F.avg_pool2d((unlike + 1.5 * (1 - likely))[None], size, 1)[0]
    top, left = divmod(int(costs.argmin()), costs.shape[1])
    down, across = picture.shape[1] / _CELLS[0], picture.shape[2] / _CELLS[1]
    rows = slice(int(top * down), math.ceil((top + size[0]) * down))
    columns = slice(int(left * across), math.ceil((left + size[1]) * across))

    logs = (picture[:, rows, columns] + _BLACK).log()
    broad = F.interpolate(F.adaptive_avg_pool2d(logs, (2, 4))[None], logs.shape[1:], mode="bilinear")[0]
    belongs = (ramp(likely, 0.1, 0.5) * ramp(unlike, 0.9, 0.45))[top : top + size[0], left : left + size[1]]
    detail = (logs - broad) * F.interpolate(belongs[None, None], logs.shape[1:], mode="bilinear")[0]
    texture = detail.mean(0)
    tint = (detail * texture).mean((1, 2)).add(1e-5) / texture.square().mean().add(1e-5)
    return Patch(colour, texture, tint.clamp(0.4, 1.5))


def _typical_colour(picture: Tensor, weight: Tensor) -> Tensor:
    """A weighted mean that gives little heed to pixels which are unlike the rest."""
    logs, weight = (picture + _BLACK).log().flatten(1), weight.flatten() + 1e-6
    centre = logs @ weight / weight.sum()
    for _ in range(2):
        heeded = weight / (_unlikeness(logs - centre[:, None]) + 0.1)
        centre = logs @ heeded / heeded.sum()
    return centre.exp()


def _unlikeness(log_ratios: Tensor) -> Tensor:
    """A change of hue counts for more than one of brightness, which may only be a shadow."""
    brightness = log_ratios.mean(0)
    return 0.5 * brightness.abs() + 2 * (log_ratios - brightness).abs().mean(0)


def _heights(rows: int) -> Tensor:
    """Each row's share of the way down, `(rows, 1)`."""
    return (torch.arange(rows)[:, None] + 0.5) / rows
