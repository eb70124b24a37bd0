"""A probe taken apart into its scenery and its key light, and put together again with corrections."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from chromeball.light import measures
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.discs import add_light, energy_per_irradiance
from chromeball.light.frame import angle_between, directions, energy, from_directions, resize
from chromeball.light.glow import Glow
from chromeball.light.lens import refocus, refocus_rays
from chromeball.light.lights import Light, half_energy_diameter, split
from chromeball.light.rotation import rotate
from chromeball.light.shadow_match import on_ground
from chromeball.probe.lighting import has_camera
from chromeball.probe.probe import Probe

HARD_DEGREES = 5.0
"""A light no wider than this casts sharp shadows, and has no shape that a reflection would show."""
_LEAST_GLOW_SHARE = 0.35
"""A glow is a soft key if it gives this much of the peak irradiance. An overcast zenith gives less."""
_SAME_PLACE = math.radians(0.05)
_EDGE_FEATHER, _SKY_FEATHER = 0.1, 0.6
"""How far past the photo's edge a change fades in, as a share of the way from its centre to that edge."""
_GLOW_FADE = math.radians(30)
"""How far from the photo a glow can be moved whole."""
_SKY_FADE = 0.3
"""The sine of the elevation from which a change to the sky is complete."""


@dataclass(frozen=True)
class Correction:
    """The sum of any number of edits. Directions are in the corrected map's frame, which is its camera's."""

    camera: Camera
    key: Light | None
    rotation: Tensor = field(default_factory=lambda: torch.eye(3, dtype=torch.float64))
    """Of the scenery."""
    fill: float = 1.0
    """A factor on the scenery."""
    sky: float = 1.0
    """A further one on what lies above the horizon, away from the photo."""

    def rotated(self, rotation: Tensor) -> "Correction":
        return replace(self, key=self.key and self.key.rotated(rotation), rotation=rotation @ self.rotation)


@dataclass(frozen=True)
class Layers:
    """In the original's frame and units."""

    scenery: Tensor
    """All but the key light. Its glow is still in here."""
    key: Light | None
    camera: Camera
    shape: Tensor | None = None
    """The texels of a wide key such as a window. They stand for it until it is moved or resized."""
    has_lens: bool = False
    """Whether the map was made through `camera`'s lens, unlike a panorama."""
    is_guess: bool = False
    """Whether the light outside the photo was estimated, and not measured."""
    photo_white: float | None = None
    """Set if the map shows the photo where the camera looks. What it shows there up to this level is scenery."""

    @classmethod
    def of(cls, probe: Probe, find_key: bool) -> "Layers":
        """With `find_key`, a probe that does not know its key light is searched for one."""
        shows_photo = probe.record.settings.get("finish") and "derived" not in probe.record.settings
        layers = cls(
            *probe.parts(),
            probe.camera,
            has_lens=has_camera(probe) and probe.record.method != "unwrap",
            is_guess=probe.record.method not in (None, "unwrap"),
            photo_white=probe.white_in() if shows_photo else None,
        )
        return layers.with_found_key() if find_key and not layers.key else layers

    def reduced(self, height: int) -> "Layers":
        height = min(height, len(self.scenery))
        shape = None if self.shape is None else resize(self.shape, height)
        return replace(self, scenery=resize(self.scenery, height), shape=shape)

    def lens(self, camera: Camera) -> Camera:
        """The camera whose lens the map is seen through once it is corrected to `camera`."""
        return replace(self.camera, fov_degrees=camera.fov_degrees) if self.has_lens else self.camera

    def ground_illuminance(self) -> float:
        """What open, level ground gets from all the original's light."""
        whole = add_light(self.scenery, self.key) if self.key else self.scenery
        return float(luminance(on_ground(whole, self.camera.to_level())))

    def fill(self, correction: Correction) -> Tensor:
        """The corrected map without its key light."""
        fill = self._with_glow_moved(correction) * correction.fill
        if correction.sky == 1:
            return fill
        height = directions(len(fill)) @ _up(correction.camera)
        unseen = (height / _SKY_FADE).clamp(0, 1) * (1 - self._in_photo(correction.camera, _SKY_FEATHER))
        return fill.mul_(1 + (correction.sky - 1) * unseen[..., None])

    def corrected(self, correction: Correction) -> tuple[Tensor, Light | None]:
        """The ambient map and the key light of the corrected probe."""
        ambient, key = self.fill(correction), correction.key
        if self.shape is None or not (key and self.key) or self._has_moved(correction):
            return ambient, key
        if key.angular_diameter_degrees != self.key.angular_diameter_degrees:
            return ambient, key
        gain = torch.tensor(key.irradiance) / torch.tensor(self.key.irradiance).clamp(min=1e-20)
        lacking = torch.tensor(self.key.irradiance) == 0
        brightness = luminance(self.shape)[..., None] * torch.tensor(key.irradiance) / self.key.illuminance
        return ambient + self._carried(torch.where(lacking, brightness, self.shape * gain), correction), None

    def _with_glow_moved(self, correction: Correction) -> Tensor:
        key, camera = correction.key, correction.camera
        if self.key and key and key.illuminance == 0:
            return self._carried(self.scenery - self._glow[1], correction)
        if not (self.key and key and self._has_moved(correction)):
            return self._carried(self.scenery, correction)
        glow, glowing = self._glow
        scenery = self._carried(self.scenery - glowing, correction)
        towards = torch.tensor(key.direction)
        moved = glow.over(scenery, towards, _up(camera), energy(glowing))
        moved *= self._movable_share(glow, towards, camera)
        return moved.add_(scenery)

    def _carried(self, radiance: Tensor, correction: Correction) -> Tensor:
        return rotate(refocus(radiance, self.camera, self.lens(correction.camera)), correction.rotation)

    def _has_moved(self, correction: Correction) -> bool:
        """Whether the key light has left its place in the scenery."""
        assert self.key and correction.key
        place = refocus_rays(torch.tensor(self.key.direction), self.camera, self.lens(correction.camera))
        place = correction.rotation.float() @ place
        return bool(angle_between(place, torch.tensor(correction.key.direction)) > _SAME_PLACE)

    @cached_property
    def _glow(self) -> tuple[Glow, Tensor]:
        """The key light's glow, and the part of the scenery that is."""
        assert self.key
        towards = torch.tensor(self.key.direction)
        glow, glowing = self._glow_around(towards)
        return glow, glowing * self._movable_share(glow, towards, self.camera)

    def _movable_share(self, glow: Glow, towards: Tensor, camera: Camera) -> Tensor:
        """A map of the share of a glow that may be added or taken away, which is 0 over the photo.

        The photo stays as it is. So that its outline does not show, as much of the glow as reaches its edge is held
        back beyond that edge too, less and less with distance.
        """
        if self.photo_white is None:
            return torch.ones(())

        def share(rays: Tensor) -> Tensor:
            in_photo = camera.rays(camera.project(rays).clamp(-1, 1))
            distance = (angle_between(rays, in_photo)[..., None] / _GLOW_FADE).clamp(max=1)
            fade = 1 - distance.square() * (3 - 2 * distance)
            at_edge, here = (glow.along(each, towards) + 1e-20 for each in (in_photo, rays))
            return 1 - fade * (at_edge / here).clamp(max=1)

        return from_directions(len(self.scenery), share)

    def _glow_around(self, towards: Tensor) -> tuple[Glow, Tensor]:
        glow = Glow.around(towards, _up(self.camera), self.scenery)
        return glow, self._beyond_photo(glow.within(self.scenery, towards, _up(self.camera)))

    def with_found_key(self) -> "Layers":
        lights, rest = split(self.scenery, 1, tolerance=math.inf)
        if not lights:
            return self._with_glow_as_key()
        texel_degrees = 180 / len(self.scenery)
        if lights[0].angular_diameter_degrees <= max(HARD_DEGREES, 3 * texel_degrees):
            return replace(self, scenery=rest, key=lights[0])
        shape = self._beyond_photo(self.scenery - rest)
        return self._with_shape(shape, torch.tensor(lights[0].direction))

    def _with_glow_as_key(self) -> "Layers":
        facing, peak = measures.key_light(resize(self.scenery, 32))
        shape = self._glow_around(facing)[1]
        if luminance(energy(shape)) <= _LEAST_GLOW_SHARE * peak:
            return self
        towards = energy(luminance(resize(shape, 64))[..., None] * directions(64))
        return self._with_shape(shape, towards / towards.norm())

    def _with_shape(self, shape: Tensor, towards: Tensor) -> "Layers":
        if not shape.any():
            return self
        small = resize(shape, min(len(shape), 128))
        diameter = half_energy_diameter(small, towards)
        irradiance = energy(small) / energy_per_irradiance(diameter)
        key = Light(tuple(towards.tolist()), tuple(irradiance.tolist()), diameter)
        return replace(self, scenery=self.scenery - shape, key=key, shape=shape)

    def _beyond_photo(self, part: Tensor) -> Tensor:
        """Some of the scenery's light, less whatever the photo itself shows."""
        if self.photo_white is None:
            return part
        shown = self.scenery.clamp(max=self.photo_white) * self._in_photo(self.camera)[..., None]
        return part.minimum(self.scenery - shown)

    def _in_photo(self, camera: Camera, feather: float = _EDGE_FEATHER) -> Tensor:
        """1 at the texels that show the photo, and 0 away from them."""
        if self.photo_white is None:
            return torch.zeros(())

        def weight(rays: Tensor) -> Tensor:
            beyond_edge = camera.project(rays).abs().amax(-1, keepdim=True) - 1
            return (1 - beyond_edge / feather).clamp(0, 1)

        return from_directions(len(self.scenery), weight)[..., 0]


def _up(camera: Camera) -> Tensor:
    return camera.to_level()[1]
