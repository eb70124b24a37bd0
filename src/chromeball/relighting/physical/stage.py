"""A background that a subject is stood in, at the background's own size."""

from pathlib import Path

import torch
from torch import Tensor

from chromeball.estimators.instant.scene import scene_maps
from chromeball.files.borders import Box
from chromeball.files.photos import Photo
from chromeball.files.pictures import to_image
from chromeball.files.plates import Plate
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.fields import enlarged, resampled, strips
from chromeball.light.lights import Light
from chromeball.light.rotation import rotate
from chromeball.probe.lighting import camera_for, find_lights, has_camera, resize, shares_camera
from chromeball.probe.probe import Probe
from chromeball.progress import log
from chromeball.relighting.composite import Rows, backdrop
from chromeball.relighting.physical.cutout import Cutout
from chromeball.relighting.physical.placing import place
from chromeball.relighting.physical.shadow import cast_shadow
from chromeball.relighting.settings import RelightSettings

_SIDE = 640
"""Of the maps of the ground and of the shadow."""
_WIDEST_SUN_DEGREES = 8.0
_LEAST_SUNLIT = 0.03
"""With less of its ground in sunlight than this, a background shows no shadows to go by."""


class Stage:
    def __init__(
        self,
        background: Plate,
        probe: Probe,
        cutout: Cutout,
        settings: RelightSettings,
        device: torch.device,
        models: Path | None,
    ) -> None:
        """Reads the background's ground, and chooses the subject's place on it."""
        self.background, self.cutout = background, cutout
        picture = to_image(to_bytes(linear_to_srgb(background.thumbnail(_SIDE))))
        photo = Photo(picture, background.photo.aspect, fov_degrees=background.photo.fov_degrees)
        self.maps = scene_maps(photo, device, models)
        is_own = shares_camera(background.photo, probe)
        self.camera = camera_for(background.photo, probe) if is_own else photo.whole_camera(self.maps.camera)
        self.placement = place(cutout, background.size, self.camera, self.maps.ground, settings)
        self.box = self.placement.box(cutout)
        self.probe = probe if has_camera(probe) else _seen_by(self.camera, probe)
        self.has_own_sun = settings.probe is None and settings.light is None and not settings.turn
        self.has_own_sun &= _is_sun(probe.key) and float((self.maps.sunlit * self.maps.ground).mean()) > _LEAST_SUNLIT
        how = "with no shadow, as its foot is not on the ground" if self.placement.metres is None else "on the ground"
        log.info("stood the subject at %s, %s", self.placement, how)

    @property
    def light(self) -> Tensor:
        """The map that lights the subject. One that stands in the background's shade gets no sun."""
        ambient, _ = self.probe.parts()
        if not self.has_own_sun or self.placement.metres is None:
            return self.probe.tensor
        around_foot = self._near_foot() * self.maps.ground + 1e-9
        sunlit = float((self.maps.sunlit * around_foot).sum() / around_foot.sum())
        return torch.lerp(ambient, self.probe.tensor, min(max(2.5 * sunlit - 0.5, 0), 1))

    def fill(self, result: Plate, lit: Rows) -> None:
        """The result has the background's size, and the cutout's light has the result's primaries."""
        layer = _resized(self.cutout, lit, self.box)
        shadow = None if self.placement.metres is None else self._shadow(layer[..., 3])
        behind = backdrop(result, self.background)
        (left, top, right, bottom), width = self.box, result.size[0]
        columns = slice(max(left, 0), min(right, width))
        for rows in strips(result.size):
            light = behind(rows)
            if shadow is not None:
                light = light * enlarged(shadow, result.size, rows)
            first, last = max(rows.start, top), min(rows.stop, bottom)
            if first < last:
                part = layer[first - top : last - top, columns.start - left : columns.stop - left]
                light[first - rows.start : last - rows.start, columns].mul_(1 - part[..., 3:]).add_(part[..., :3])
            result.pixels[rows] = result.encode(light)

    def _shadow(self, matte: Tensor) -> Tensor:
        """A small multiplier that spans the background. It falls only on ground, and deepens no shadow of the sun."""
        lighting = find_lights(resize(self.probe, 256), 1)
        key = next(iter(lighting.lights), None)
        grid = pixel_centres(*self.maps.ground.shape)
        shadow = cast_shadow(matte, self.box, self.background.size, self.camera, lighting.ambient.tensor, key, grid)
        keylit = self.maps.sunlit if self.has_own_sun else torch.ones_like(self.maps.sunlit)
        is_ground = (2 * self.maps.ground - 0.4).clamp(0, 1).maximum(self._near_foot())
        return torch.lerp(torch.ones(()), shadow.multiplier(keylit[..., None]), is_ground[..., None])

    def _near_foot(self) -> Tensor:
        """1 where the subject stands, falling to 0 around it."""
        size = torch.tensor(self.background.size)
        pixels = (pixel_centres(*self.maps.ground.shape) + 1) / 2 * size
        width = max(self.box[2] - self.box[0], float(size.max()) / _SIDE * 4)
        offsets = (pixels - torch.tensor(self.placement.at)) / torch.tensor([0.7 * width, 0.25 * width])
        return (2 - 2 * offsets.norm(dim=-1)).clamp(0, 1)


def _is_sun(key: Light | None) -> bool:
    return key is not None and key.angular_diameter_degrees <= _WIDEST_SUN_DEGREES


def _seen_by(camera: Camera, panorama: Probe) -> Probe:
    """A level panorama in a camera's frame."""
    return Probe(rotate(resize(panorama, 1024).tensor, camera.to_level().T).numpy(), camera)


def _resized(cutout: Cutout, lit: Rows, box: Box) -> Tensor:
    """The lit cutout as premultiplied RGBA of the box's size. It is narrowed a strip at a time, to spare memory."""
    width, height = box[2] - box[0], box[3] - box[1]
    narrowed = []
    for rows in strips(cutout.size):
        matte = cutout.subject.matte[rows, :, None]
        narrowed.append(resampled(torch.cat([lit(rows) * matte, matte], -1), (width, len(matte))))
    return resampled(torch.cat(narrowed), (width, height))
