"""The trained part of `instant`: from a photo's patches to its camera and its light."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chromeball.estimators.instant.format1.backbone import FEATURES, Patches
from chromeball.estimators.instant.format1.sky import COLUMNS, ROWS, Sky, node_directions, node_weights
from chromeball.light.camera import levelling, rays_through

_TYPICAL_CAMERA = (70.0, 0.0, 0.0)
_CAMERA_SPREAD = (20.0, 15.0, 5.0)


class Reading(NamedTuple):
    tokens: Tensor
    summary: Tensor
    colours: Tensor
    """Each patch's log RGB, less `level`."""
    level: Tensor
    """The photo's mean log brightness."""
    points: Tensor
    camera: Tensor
    """Field of view, pitch and roll, in degrees."""


class Head(nn.Module):
    """Small members, trained apart and averaged. One large model would learn the training scenes by heart."""

    spread: Tensor
    """The mean and deviation of the backbone's features."""

    def __init__(self, members: Sequence["Member"], spread: Tensor) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.register_buffer("spread", spread)

    def forward(self, patches: Patches, fov_degrees: Sequence[float | None]) -> tuple[Tensor, Sky]:
        """Each photo's field of view, pitch and roll in degrees, and its light in the level frame.

        A photo's entry in `fov_degrees`, where it is known, takes the place of the estimate.
        """
        patches = patches._replace(features=(patches.features - self.spread[0]).div_(self.spread[1]))
        readings = [member.read(patches) for member in self.members]
        camera = torch.stack([reading.camera for reading in readings]).mean(0)
        known = camera.new_tensor([degrees or 0 for degrees in fov_degrees])
        camera[:, 0] = known.where(known > 0, camera[:, 0].clamp(25, 130))
        skies = [member.light(reading, camera) for member, reading in zip(self.members, readings, strict=True)]
        every = Sky(*map(torch.stack, zip(*skies, strict=True)))
        sky = Sky(*(part.mean(0) for part in every))._replace(key=every.key.exp().mean(0).log())
        return camera, _tempered(sky, readings[0].colours.mean(1))


class Member(nn.Module):
    """Two stages, so that a known camera can take the estimated one's place between them."""

    def __init__(self, width: int = 64, dropout: float = 0.1) -> None:
        super().__init__()
        self.features = nn.Linear(FEATURES, width)
        self.appearance = _mlp(13 + 3 + 10, width, width)
        self.summary = nn.Parameter(torch.zeros(1, 1, width))
        self.encoder = _Block(width, dropout)
        self.norm = nn.LayerNorm(width)
        self.camera = nn.Linear(width, 3)
        self.bearing = _mlp(15, width, width)
        self.decoder = _Block(width, dropout)
        self.node_norm = nn.LayerNorm(width)
        self.ask, self.offer = nn.Linear(width, 32), nn.Linear(width, 32)
        self.nodes = nn.Linear(width, 4)
        self.overall = _mlp(2 * width, width, 8)
        for layer in (self.nodes, self.overall[-1], self.camera):
            nn.init.zeros_(layer.weight)  # type: ignore[arg-type]

    def read(self, patches: Patches) -> Reading:
        quarters = patches.colours[..., :12].unflatten(-1, (3, 4))
        level = quarters.mean((1, 2, 3))
        quarters = quarters - level[:, None, None, None]
        colours = quarters.exp().mean(-1).log()
        tint = colours - colours.mean(-1, keepdim=True)
        detail = (quarters - colours[..., None]).flatten(2)
        looks = [2 * detail[..., 4:8], colours, 3 * tint, 3 * tint.mean(1, keepdim=True).expand_as(tint)]
        looks += [
            patches.colours[..., 12:],
            (level[:, None, None] + 2).expand(-1, tint.shape[1], 1),
            colours[..., 1:2].abs(),
        ]
        tokens = self.features(patches.features) + self.appearance(torch.cat([*looks, _waves(patches.points)], -1))
        tokens = self.norm(self.encoder(torch.cat([self.summary + tokens.mean(1, keepdim=True), tokens], 1)))
        camera = tokens.new_tensor(_TYPICAL_CAMERA) + tokens.new_tensor(_CAMERA_SPREAD) * self.camera(tokens[:, 0])
        return Reading(tokens[:, 1:], tokens[:, 0], colours, level, patches.points, camera)

    def light(self, reading: Reading, camera: Tensor) -> Sky:
        """In the level frame of a camera given as in `Reading`."""
        fov, pitch, roll = camera.deg2rad().unbind(-1)
        rays = rays_through(reading.points, (fov / 2).tan()[:, None, None]) @ levelling(pitch, roll).mT
        tokens = reading.tokens + self.bearing(_waves(rays))
        bearings = node_directions(rays.device)
        nodes = self.node_norm(self.decoder(self.bearing(_waves(bearings)) + reading.summary[:, None], tokens))
        # Each direction borrows its colour from patches, so that a sky or a floor never seen in training carries on.
        nearness = (2 * bearings @ rays.mT).sub((bearings[:, 1:2] - rays[:, None, :, 1]).abs(), alpha=4)
        scores = nearness.baddbmm(self.ask(nodes), self.offer(tokens).mT, alpha=1 / math.sqrt(32))
        borrowed = scores.softmax(-1) @ reading.colours
        change, odds = self.nodes(nodes).split([3, 1], -1)
        ambient = borrowed + _tinted(change) + reading.level[:, None, None]
        key = (odds[..., 0] + node_weights(rays.device).log()).log_softmax(-1)
        at_key = (key.exp().detach()[..., None] * nodes).sum(1)
        glow, tint, contrast, sunny = self.overall(torch.cat([reading.summary, at_key], -1)).split([3, 3, 1, 1], -1)
        return Sky(ambient.unflatten(1, (ROWS, COLUMNS)), key, glow, _tinted(tint), contrast[:, 0] + 3.5, sunny[:, 0])


class _Block(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.mlp = _mlp(width, 2 * width, width)
        self.dropout = dropout

    def forward(self, tokens: Tensor, others: Tensor | None = None) -> Tensor:
        def dropped(branch: Tensor) -> Tensor:
            return branch * F.dropout(torch.ones_like(branch[:, :1]), self.dropout) if self.training else branch

        normed = self.before(tokens)
        others = normed[:] if others is None else others  # given one tensor thrice, torch takes a slower path
        tokens = tokens + dropped(self.attention(normed, others, others, need_weights=False)[0])
        return tokens + dropped(self.mlp(self.between(tokens)))


def _tempered(sky: Sky, photo_colour: Tensor) -> Sky:
    """On unseen scenes, members are too sure of colour and contrast. The amounts are cross-validated."""
    learnt = (sky.ambient.flatten(1, 2) * node_weights(sky.key.device)[:, None]).sum(1)
    tint = 0.17 * photo_colour - 0.07 * learnt
    return sky._replace(
        ambient=sky.ambient + (tint - tint.mean(-1, keepdim=True))[:, None, None],
        contrast_stops=torch.lerp(sky.contrast_stops, torch.where(sky.sunny > 0, 4.2, 3.5), 0.25),
    )


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def _waves(values: Tensor) -> Tensor:
    return torch.cat([values, *(wave(values * rate) for wave in (torch.sin, torch.cos) for rate in (2, 5))], -1)


def _tinted(values: Tensor) -> Tensor:
    """Log RGB from a brightness and two opponent colours, which vary far less."""
    brightness, warm, green = values.unbind(-1)
    return torch.stack([brightness + 0.2 * warm, brightness + 0.07 * green, brightness - 0.2 * warm], -1)
