"""A list of edits, summed into one correction of the original, so that no edit blurs the one before it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from chromeball.checks import finite_tuple
from chromeball.errors import require
from chromeball.light import measures
from chromeball.light.camera import Camera
from chromeball.light.colour import luminance
from chromeball.light.discs import energy_per_irradiance
from chromeball.light.frame import angles, direction
from chromeball.light.lens import refocus_rays
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES
from chromeball.light.rotation import yaw
from chromeball.light.shadow_match import in_shade, matching_irradiance
from chromeball.light.temperature import black_body
from chromeball.probe.clicks import PixelCamera, level_by_horizon, sun_from_shadows
from chromeball.probe.edits import Edits
from chromeball.probe.layers import HARD_DEGREES, Correction, Layers

_METERED_HEIGHT = 64
_NEW_SUN_CONTRAST = 2.0
"""A probe with no key light gains a white sun this many times as strong as its peak irradiance."""
_NEW_SUN_LOWEST = math.radians(20)
_MOST_SKY_CHANGE = 6.0
_LEAST_KEY_ELEVATION = math.radians(0.5)


@dataclass(frozen=True)
class Step:
    """One edit, with all that it read from the photo, so that it can be applied again without it."""

    edits: Edits
    photo_size: tuple[float, ...] | None = None
    shadow_contrast: tuple[float, ...] | None = None
    """The lit ground's RGB over the shaded ground's."""
    photo_lens: tuple[float, ...] | None = None
    """The field of view and aspect of a photo that the probe was not made from."""

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Step":
        edits, read = Edits.among(values), {}
        needed = {"photo_size": edits.has_pixels, "shadow_contrast": edits.match_shadow}
        for name, count in (("photo_size", 2), ("shadow_contrast", 3), ("photo_lens", 2)):
            if name in values or needed.get(name):
                read[name] = finite_tuple(values.get(name), count, f"a stored edit's {name}")
                require(min(read[name]) > 0, f"a stored edit's {name} must be above 0")
        return cls(edits, **read)

    def as_json(self) -> dict[str, Any]:
        read = {"photo_size": self.photo_size, "shadow_contrast": self.shadow_contrast, "photo_lens": self.photo_lens}
        return {name: _as_lists(value) for name, value in (self.edits.given() | read).items() if value is not None}

    def view(self, camera: Camera) -> PixelCamera:
        assert self.photo_size
        width, height = self.photo_size
        return PixelCamera(camera, (width, height))


def needs_key(steps: Sequence[Step]) -> bool:
    """Whether the key light must be told from the rest. Turning and brightening treat them alike."""
    return any(each.edits.changes_key or each.edits.fill is not None or each.edits.fov for each in steps)


def summed(layers: Layers, steps: Sequence[Step]) -> Correction:
    total = _Sum(layers)
    for step in steps:
        total.add(step)
    return total.correction


class _Sum:
    """What was clicked in the photo stays true: when the camera is corrected later, the clicks are solved again."""

    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self.correction = Correction(layers.camera, layers.key)
        self.follows_camera = True
        """False for a panorama that lights someone's photo: its horizon is the world's, however that camera tilts."""
        self.exposure = 1.0
        self.size_was_given = False
        self.horizon: Step | None = None
        self.aim: Step | None = None
        self.contrast: tuple[float, ...] | None = None

    def add(self, step: Step) -> None:
        edits, before = step.edits, self.correction.camera
        if edits.key or edits.turn:
            self.aim = self.contrast = None
        if edits.key_at or edits.shadow:
            self.aim = step
        self.contrast = step.shadow_contrast or self.contrast

        self._correct_camera(step)
        if edits.turn:
            to_level = self._to_level
            self.correction = self.correction.rotated(to_level.T @ yaw(edits.turn, torch.float64) @ to_level)
        is_lit = self.correction.key and self.correction.key.illuminance > 0
        if edits.changes_key and not is_lit:
            self._set_key(self._new_sun())
        self._aim_key(step)
        self._resize_key(edits)
        reshaped = self.aim is step or edits.key_size is not None or self.correction.camera != before
        if self.contrast and (edits.match_shadow or reshaped):
            self._match_shadow(self.contrast)
        if edits.key_kelvin:
            self._set_irradiance(torch.tensor(black_body(edits.key_kelvin)) * self._key.illuminance)
        self._scale(key=edits.key_strength, fill=edits.fill)
        self._scale(key=edits.strength, fill=edits.strength)
        self.exposure *= edits.strength or 1
        if edits.key_kelvin or edits.key_strength is not None or edits.fill is not None:
            self.contrast = None

    @property
    def _key(self) -> Light:
        assert self.correction.key
        return self.correction.key

    @property
    def _to_level(self) -> Tensor:
        return self.correction.camera.to_level(torch.float64)

    def _correct_camera(self, step: Step) -> None:
        edits, old = step.edits, self.correction.camera
        camera = old
        if step.photo_lens:
            self.follows_camera = False
            camera = replace(old, fov_degrees=step.photo_lens[0], aspect=step.photo_lens[1], size=None)
        if step.photo_size and not camera.size:
            camera = replace(camera, size=(round(step.photo_size[0]), round(step.photo_size[1])))
        given: dict[str, Any] = {
            "fov_degrees": edits.fov,
            "pitch_degrees": edits.pitch,
            "roll_degrees": edits.roll,
            "height_metres": edits.camera_height,
        }
        camera = replace(camera, **{name: value for name, value in given.items() if value is not None})
        if edits.horizon or edits.pitch is not None or edits.roll is not None:
            self.horizon = step
        if self.horizon and self.horizon.edits.horizon:
            camera = level_by_horizon(self.horizon.view(camera), self.horizon.edits.horizon)

        if key := self.correction.key:
            lens, towards = self.layers.camera, torch.tensor(key.direction, dtype=torch.float64)
            if (was := self.layers.lens(old)) != (now := self.layers.lens(camera)):
                rotation = self.correction.rotation
                towards = rotation @ refocus_rays(refocus_rays(towards @ rotation, was, lens), lens, now)
                self._set_key(replace(key, direction=tuple(towards.tolist())))
        if not self.follows_camera:
            self.correction = self.correction.rotated(camera.to_level(torch.float64).T @ self._to_level)
        self.correction = replace(self.correction, camera=camera)

    def _aim_key(self, step: Step) -> None:
        aim, camera = self.aim, self.correction.camera
        if step.edits.key:
            towards = direction(*torch.tensor(step.edits.key, dtype=torch.float64).deg2rad())
        elif aim and aim.edits.shadow:
            towards = sun_from_shadows(aim.view(camera), aim.edits.shadow)
        elif aim and aim.edits.key_at:
            towards = aim.view(camera).ray(aim.edits.key_at, "the light")
        else:
            return
        self._set_key(replace(self._key, direction=tuple((towards @ self._to_level).tolist())))

    def _resize_key(self, edits: Edits) -> None:
        """A light that can be pointed at, or whose shadow has a tip, is small unless the user says otherwise."""
        size = edits.key_size
        self.size_was_given |= size is not None
        if (edits.shadow or edits.key_at) and not self.size_was_given:
            size = SUN_DEGREES if self._key.angular_diameter_degrees > HARD_DEGREES else None
        if size is not None:
            kept = energy_per_irradiance(self._key.angular_diameter_degrees) / energy_per_irradiance(size)
            self._set_key(replace(self._key.scaled(kept), angular_diameter_degrees=size))

    def _match_shadow(self, contrast: tuple[float, ...]) -> None:
        require(
            self._key.rotated(self._to_level).direction[1] > math.sin(_LEAST_KEY_ELEVATION),
            "the key light is not above the horizon, so it casts no shadow on the ground to match; "
            "place it with --shadow or --key",
        )
        if self.layers.is_guess:
            self._keep_exposure(torch.tensor(contrast))
        fill = self._metered_fill()
        require(fill.any(), "the probe has no light but its key, so there is no fill to set the key against")
        self._set_irradiance(matching_irradiance(torch.tensor(contrast), self._key, fill, self._to_level.float()))

    def _keep_exposure(self, contrast: Tensor) -> None:
        """Sets the sky at which lit ground gets as much light as was estimated.

        An estimate knows that sum better than its parts, and a camera's tone curve deepens shadows. To make up
        all the difference with the key light would often burn an object out.
        """

        def lit_with(sky: float) -> float:
            fill = self._metered.fill(replace(self.correction, sky=sky))
            return float(luminance(contrast * in_shade(fill, self._key, self._to_level.float())))

        wanted = self.exposure * self._metered.ground_illuminance()
        without_sky, with_sky = lit_with(0), lit_with(1)
        if with_sky > without_sky:
            sky = (wanted - without_sky) / (with_sky - without_sky)
            self.correction = replace(self.correction, sky=min(max(sky, 1 / _MOST_SKY_CHANGE), _MOST_SKY_CHANGE))

    def _new_sun(self) -> Light:
        """Where the light is brightest already, but high enough to cast a shadow."""
        facing, peak = measures.key_light(self._metered_fill())
        azimuth, elevation = angles(self._to_level @ facing.double())
        towards = direction(azimuth, elevation.clamp(min=_NEW_SUN_LOWEST)) @ self._to_level
        strength = _NEW_SUN_CONTRAST * float(peak) or math.pi
        return Light(tuple(towards.tolist()), (strength, strength, strength), SUN_DEGREES)

    @cached_property
    def _metered(self) -> Layers:
        return self.layers.reduced(_METERED_HEIGHT)

    def _metered_fill(self) -> Tensor:
        return self._metered.fill(self.correction)

    def _scale(self, key: float | None = None, fill: float | None = None) -> None:
        if key is not None and self.correction.key:
            self._set_key(self._key.scaled(key))
        if fill is not None:
            self.correction = replace(self.correction, fill=self.correction.fill * fill)

    def _set_irradiance(self, irradiance: Tensor) -> None:
        self._set_key(replace(self._key, irradiance=tuple(irradiance.tolist())))

    def _set_key(self, key: Light) -> None:
        self.correction = replace(self.correction, key=key)


def _as_lists(value: Any) -> Any:
    """As it comes back from JSON."""
    return [_as_lists(each) for each in value] if isinstance(value, tuple) else value
