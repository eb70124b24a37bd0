"""Environment from normals (IC-Light's supplement, section 2), and the radiance behind it.

A Lambertian surface's colour over its albedo is the map, convolved with a cosine, at its normal. A picture shows
that for the half of the map that faces the camera.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.errors import PhotoError, require
from chromeball.estimators.engine import Position
from chromeball.estimators.settings import CENTRE, Settings
from chromeball.files.inputs import PhotoSource
from chromeball.files.photos import Photo
from chromeball.files.subjects import read_subject
from chromeball.finish.evidence import Evidence
from chromeball.light.fields import enlarged, strips
from chromeball.light.frame import angles, directions, lookup, resize, solid_angles
from chromeball.light.shading import cosine_transport
from chromeball.models.fetch import fetch
from chromeball.models.surfaces import Passes, Surfaces, read_passes, surface_checkpoints

SIDE = 32
"""Of the convolved half. Its columns run from +X through +Z to -X, as a map's do across its seam."""
_DARKEST_ALBEDO = 0.01
_INPAINTED = 3e-4
"""The weight in the fit of a texel that no normal fell in."""
_MODES = 128
"""A cosine passes little more than this many patterns of a map."""
_CLOSE, _DOUBT = 0.004, 0.04
"""The relative error at which the fit stops, and what is added to it as less of the half is seen."""


@dataclass(frozen=True, kw_only=True)
class Shaded(Photo):
    """A photo with its full-size pixels and its passes."""

    passes: Passes


class ShadingEngine:
    is_brief = False
    batch_size = 1

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, self.surfaces = settings, Surfaces(device, settings.models)

    def read(self, source: PhotoSource) -> Shaded:
        passes = read_passes(read_subject(source, highlights=True), self.settings.normals, self.settings.albedo)
        return Shaded(**vars(passes.subject.plate.photo), passes=passes)

    def check(self, photo: Shaded, position: Position) -> None:
        require(position == CENTRE, "shading gives one light for the whole picture; leave out --position")

    def prepare(self, photos: int) -> None:
        """Only a missing pass needs a model."""
        has_normals, has_albedo = self.settings.normals is not None, self.settings.albedo is not None
        fetch(surface_checkpoints(has_normals, has_albedo), self.settings.models)

    def predict(self, photos: Sequence[Shaded], positions: Sequence[Position]) -> list[Evidence]:
        return [self._evidence(photo) for photo in photos]

    def _evidence(self, photo: Shaded) -> Evidence:
        subject, size = photo.passes.subject, photo.passes.subject.plate.size
        normals, albedo = self.surfaces(photo.passes, self.settings.seed)
        sums = torch.zeros(3, SIDE, SIDE, 3, dtype=torch.float64)
        solid = 0.99 * subject.matte.max()  # an edge's pixels hold some of the background
        left, top, right, bottom = photo.scene or (0, 0, *size)
        in_scene = torch.zeros(subject.matte.shape, dtype=torch.bool)
        in_scene[top:bottom, left:right] = True
        for rows in strips(size):
            whole = (subject.matte[rows] >= solid) & in_scene[rows]
            parts = subject.plate.rec709(rows), enlarged(albedo, size, rows), enlarged(normals, size, rows)
            sums += gather(*(part[whole] for part in parts))
        if not sums[0].any():
            raise PhotoError(f"{subject.name}: it or its albedo is black wherever it has normals, so it shows no light")
        seen = sums[1] > 0
        towards = torch.where(
            seen.any(-1, keepdim=True), F.normalize(sums[2].float(), dim=-1), facing(directions(SIDE))
        )
        radiance = deconvolve(inpaint((sums[0] / sums[1]).float(), seen), seen, towards)
        smooth = lookup(radiance, directions(max(self.settings.width // 2, 4 * SIDE)))
        camera = photo.visible_camera()
        return Evidence(resize(smooth, self.settings.width // 2) / photo.scale, camera, calibrated=True)


def facing(values: Tensor) -> Tensor:
    """The half of a map, `SIDE` high, that faces the camera."""
    return values.roll(SIDE // 2, 1)[:, :SIDE]


def gather(light: Tensor, albedo: Tensor, normals: Tensor) -> Tensor:
    """All three, each `(pixels, 3)`, summed by normal: `(3, SIDE, SIDE, 3)`.

    Light over albedo is then the mean of the pixels' shading, in which dark, noisy ones count for less.
    """
    azimuth, elevation = angles(normals)
    rows, columns = (
        (angle * (SIDE / math.pi)).long().clamp(0, SIDE - 1)
        for angle in (math.pi / 2 - elevation, azimuth.remainder(2 * math.pi) - math.pi / 2)
    )
    usable = (albedo >= _DARKEST_ALBEDO) & (normals[:, 2:] > 0)
    values = torch.stack([light * usable, albedo * usable, normals * (albedo * usable).sum(-1, keepdim=True)])
    return torch.zeros(3, SIDE * SIDE, 3).index_add_(1, rows * SIDE + columns, values).unflatten(1, (SIDE, SIDE))


def inpaint(shading: Tensor, seen: Tensor) -> Tensor:
    """Poisson inpainting with no guidance: each gap becomes the mean of its neighbours.

    A channel that the albedo hides everywhere is taken to be like the others.
    """
    steps = torch.eye(SIDE, dtype=torch.float64).diff(dim=0)
    line, same = steps.T @ steps, torch.eye(SIDE, dtype=torch.float64)
    laplacian, filled = torch.kron(line, same) + torch.kron(same, line), shading.double().flatten(0, 1)
    shown = seen.any(0).any(0)
    for channel in shown.nonzero()[:, 0]:
        known = seen[..., channel].flatten()
        gaps = laplacian[~known]
        filled[~known, channel] = torch.linalg.solve(gaps[:, ~known], -gaps[:, known] @ filled[known, channel])
    return torch.where(shown, filled, filled[:, shown].mean(1, keepdim=True)).float().view_as(shading)


def deconvolve(shading: Tensor, seen: Tensor, normals: Tensor) -> Tensor:
    """A positive map whose cosine convolution fits the facing half, at its texels' mean normals.

    Many do, so this is the most even of them, by entropy. The fit is tightened until it is close, or until that
    stops helping, as it does when shadows or wrong normals leave nothing more that a map could explain.
    """
    areas = solid_angles(SIDE).double()
    weight = (facing(areas) * torch.where(seen.any(-1), 1, _INPAINTED)).view(-1, 1)
    close = _CLOSE + _DOUBT * float(1 - weight.sum() / (2 * math.pi)) ** 2
    weight = weight / weight.sum()
    level = (weight * shading.flatten(0, 1)).sum(0)
    level = level.clamp(min=1e-4 * float(level.max()))
    target = weight.sqrt() * shading.flatten(0, 1) / level
    matrix = weight.sqrt() * cosine_transport(normals.flatten(0, 1), SIDE) / (math.pi * areas.flatten())
    modes = torch.linalg.eigh((matrix @ matrix.T).float()).eigenvectors[:, -_MODES:].double()
    reduced, duals, last = modes.T @ matrix, torch.zeros(3, _MODES, dtype=torch.float64), math.inf
    for looseness in torch.logspace(-2, -8, 13).tolist():
        for dual, wanted in zip(duals, target.T @ modes, strict=True):
            dual += _newton(reduced, areas.flatten(), wanted, looseness, dual)
        radiance = (duals @ reduced).exp().T
        error = float((matrix @ (areas.view(-1, 1) * radiance) - target).square().sum(0).mean().sqrt())
        trusted = close < 2 * _CLOSE and error < 0.05  # most of the half is seen, and a map nearly explains it
        if error < close or error > (0.99 if trusted else 0.93) * last:
            break
        last = error
    return ((radiance + 1e-4) * level).float().view(SIDE, -1, 3)


def _newton(matrix: Tensor, areas: Tensor, wanted: Tensor, looseness: float, start: Tensor) -> Tensor:
    """The move from `start` to the minimum of the fit's dual, which is convex. The map is `exp(dual @ matrix)`."""

    def cost(duals: Tensor) -> Tensor:
        return (duals @ matrix).exp() @ areas - duals @ wanted + looseness / 2 * duals.square().sum(-1)

    dual, lengths = start, 0.5 ** torch.arange(12.0)[:, None]
    for _ in range(30):
        flux = (dual @ matrix).exp() * areas
        slope = matrix @ flux - wanted + looseness * dual
        step = torch.linalg.solve((matrix * flux) @ matrix.T + looseness * torch.eye(len(dual)), slope)
        tried = dual - lengths * step
        dual = tried[cost(tried).argmin()]
        if slope @ step < 1e-3:
            break
    return dual - start
