"""From a photo's tokens to its camera and its light."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from chromeball.estimators.instant.inputs import APPEARANCE, Patches, waves
from chromeball.estimators.instant.layers import AttentionBlock, Mlp
from chromeball.estimators.instant.light import PredictedLight, median_direction, node_directions, node_solid_angles
from chromeball.light.camera import levelling, rays_through

WIDTH = 192
_TYPICAL_CAMERA = (65.0, -5.0, 0.0)
_CAMERA_SPREAD = (25.0, 18.0, 4.0)
# On real scenes that it has not seen, the head is too sure of the key and of a sun, and its light is too neutral.
# Outside training, these correct for that.
_KEY_TEMPERATURE = 1.4
_SUN_DOUBT = 0.5
"""Taken from the log odds of a sun."""
_PHOTO_CAST = 0.15
"""The share of the photo's own colour cast that is added to all the light but the sun's."""


class Reading(NamedTuple):
    """A photo as the head has read it, before its camera is settled."""

    tokens: Tensor
    """A summary of the photo, and then its patches."""
    camera: Tensor
    """The field of view across the longer side, the pitch and the roll, in degrees."""


class LightHead(nn.Module):
    """Two stages, so that a known camera can take the estimated one's place between them.

    Its last layers run in float32 whatever the rest does, since their outputs are angles and exponents.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = nn.Linear(features, WIDTH)
        self.appearance = Mlp(APPEARANCE, WIDTH, WIDTH)
        self.encoder = nn.Sequential(AttentionBlock(WIDTH), AttentionBlock(WIDTH), nn.LayerNorm(WIDTH))
        self.camera = Mlp(WIDTH, WIDTH, 3)
        self.bearing = Mlp(15, WIDTH, WIDTH)
        self.placed_encoder = nn.Sequential(AttentionBlock(WIDTH), nn.LayerNorm(WIDTH))
        self.decoder, self.node_norm = AttentionBlock(WIDTH), nn.LayerNorm(WIDTH)
        self.node_query, self.patch_key = nn.Linear(WIDTH, 32), nn.Linear(WIDTH, 32)
        self.nodes = nn.Linear(WIDTH, 4)
        self.key_query = Mlp(WIDTH, 2 * WIDTH, WIDTH)
        self.overall = Mlp(2 * WIDTH + 16, 2 * WIDTH, 12)
        for layer in (self.camera[-1], self.nodes, self.key_query[-1], self.overall[-1]):
            nn.init.zeros_(layer.weight)  # type: ignore[arg-type]

    def read(self, features: Tensor, patches: Patches) -> Reading:
        embedded = self.features(features).float()
        patch_tokens = embedded[:, 1:] + self.appearance(patches.appearance)
        summary = embedded[:, :1] + patch_tokens.mean(1, keepdim=True)
        tokens = self.encoder(torch.cat([summary, patch_tokens], 1))
        with torch.autocast(tokens.device.type, enabled=False):
            camera = tokens.new_tensor(_TYPICAL_CAMERA) + tokens.new_tensor(_CAMERA_SPREAD) * self.camera(tokens[:, 0])
        return Reading(tokens, camera)

    def light(self, reading: Reading, patches: Patches) -> PredictedLight:
        """In the level frame of the reading's camera."""
        device = reading.tokens.device
        with torch.autocast(device.type, enabled=False):
            fov, pitch, roll = reading.camera.deg2rad().unbind(-1)
            rays = rays_through(patches.points, (fov / 2).tan()[:, None, None]) @ levelling(pitch, roll).mT
        placed = torch.cat([reading.tokens[:, :1], reading.tokens[:, 1:] + self.bearing(waves(rays))], 1)
        tokens = self.placed_encoder(placed)
        summary, patch_tokens = tokens[:, 0], tokens[:, 1:]
        bearings = self.bearing(waves(node_directions(device))).float()
        nodes = self.node_norm(self.decoder(bearings + summary[:, None], patch_tokens))
        affinities = self.node_query(nodes) @ self.patch_key(patch_tokens).mT / math.sqrt(32)

        with torch.autocast(device.type, enabled=False):
            change, key_scores = self.nodes(nodes).split([3, 1], -1)
            log_ambient = _borrowed_colours(affinities.float(), rays, patches) + _log_rgb(change)
            key_scores = key_scores[..., 0] + self.key_query(summary) @ bearings.T
            if not self.training:
                key_scores = key_scores / _KEY_TEMPERATURE
                log_ambient = log_ambient + _PHOTO_CAST * _cast(patches.colours.mean(1, keepdim=True)).clamp(-0.8, 0.8)
            key = (key_scores + node_solid_angles(device).log()).log_softmax(-1)
            return self._with_key(log_ambient + patches.level[:, None, None], key, summary, nodes, patches)

    def _with_key(
        self, log_ambient: Tensor, key: Tensor, summary: Tensor, nodes: Tensor, patches: Patches
    ) -> PredictedLight:
        """Settles the key's direction first, since its strength and colour depend on that."""
        probabilities = key.exp().detach()
        towards = median_direction(probabilities)
        directions = node_directions(key.device)
        certainty = (probabilities @ directions).norm(dim=-1, keepdim=True)
        at_key = (probabilities[:, None] @ nodes)[:, 0]
        outputs = self.overall(torch.cat([summary, at_key, waves(towards), certainty], -1))
        sun, soft, glow, rest = outputs.split(3, -1)
        sun_log_odds, outdoor_log_odds, softness = rest.unbind(-1)

        level = patches.level[:, None]
        cast = _cast((log_ambient * node_solid_angles(key.device)[:, None]).sum(1) / (4 * math.pi))
        halo = (10 * (towards @ directions.T - 1)).exp()
        return PredictedLight(
            ambient=log_ambient.exp() + halo[..., None] * (_log_rgb(glow) + level + cast / 2).exp()[:, None],
            key_log_probabilities=key,
            towards_key=towards,
            sun_log_odds=3 * sun_log_odds - (0 if self.training else _SUN_DOUBT),
            sun=(_log_rgb(sun) + level + 3.2).exp(),
            soft_key=(_log_rgb(soft) + level + cast + 1.5).exp(),
            soft_radius=0.3 * (1.1 * softness.tanh()).exp(),
            outdoor_log_odds=3 * outdoor_log_odds,
        )


def _borrowed_colours(affinities: Tensor, rays: Tensor, patches: Patches) -> Tensor:
    """Each node takes its colour from patches, so that a sky or a floor never seen in training carries on."""
    nodes = node_directions(rays.device)
    height_apart = (nodes[:, 1:2] - rays[:, None, :, 1]).abs()
    scores = affinities + 2 * nodes @ rays.mT - 4 * height_apart
    return scores.softmax(-1) @ patches.colours


def _cast(log_rgb: Tensor) -> Tensor:
    """A colour without its brightness."""
    return log_rgb - log_rgb.mean(-1, keepdim=True)


def _log_rgb(values: Tensor) -> Tensor:
    """From a brightness and two opponent colours, which vary far less."""
    brightness, warm, green = values.unbind(-1)
    return torch.stack([brightness + 0.25 * warm, brightness + 0.08 * green, brightness - 0.25 * warm], -1)
