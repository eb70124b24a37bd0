"""Any photo, as the small upright sRGB picture that estimators look at."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.files.borders import CORNER_TOLERANCE, Box, find_scene
from chromeball.files.decoded import Picture
from chromeball.files.exif import field_of_view
from chromeball.files.formats import MAX_ASPECT, read_picture
from chromeball.files.hashes import content_hash
from chromeball.files.inputs import UNNAMED, PhotoSource, Resolved, file_name, label, resolved
from chromeball.files.panoramas import why_not_a_photo
from chromeball.files.pictures import PICTURE_SUFFIXES, to_image, to_srgb, to_tensor
from chromeball.files.signatures import HDR_SUFFIXES, RAW_SUFFIXES
from chromeball.files.solar import SunPosition, sun_position
from chromeball.light.camera import DEFAULT_FOV_DEGREES, Camera, scaled_fov
from chromeball.light.colour import SRGB_LEVELS, linear_to_srgb, luminance, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.fields import reduced, resampled
from chromeball.progress import log

PHOTO_SUFFIXES = (*PICTURE_SUFFIXES, *HDR_SUFFIXES, *RAW_SUFFIXES)
_METERED = 128
"""The longer side at which exposure is judged, whatever size was asked for."""


@dataclass(frozen=True)
class Photo:
    """Its `image` shows the visible part: the scene inside any border, and past 3:1 the centre of that."""

    image: Image.Image
    """8-bit sRGB."""
    aspect: float
    """Width over height of the whole original."""
    name: str | None = None
    sha256: str | None = None
    fov_degrees: float | None = None
    """Across the whole original's longer side, where it is known."""
    hdr: Tensor | None = None
    """For a photo with highlights, the light of `image` with them."""
    scale: float = 1.0
    """The value, in such a photo's own units, that is white in `image`."""
    ceiling: float = 1.0
    """The level at which its light was clipped, where that white is 1."""
    has_gain_map: bool = False
    """Its `image` is a display picture that `hdr` brightens: by a gain map, or as a PQ or HLG original."""
    panorama: str | None = None
    """If it seems to be a map of all directions, what kind, and the way out."""
    size: tuple[int, int] | None = None
    """The whole original's width and height in pixels, upright."""
    scene: Box | None = None
    """The pixels of the original that lie inside its border, if it has one."""
    sun: SunPosition | None = field(default=None, repr=False)
    """By its EXIF."""
    larger: "Photo | None" = field(default=None, repr=False)
    """The same photo with more pixels, for drawing into a wide map. Nothing is estimated from it."""

    @property
    def has_own_units(self) -> bool:
        """Whether it is a file of linear light, such as an EXR, whose values a render must match."""
        return math.isinf(self.ceiling)

    @property
    def visible_aspect(self) -> float:
        return min(max(self._scene_aspect, 1 / MAX_ASPECT), MAX_ASPECT)

    @property
    def visible_fov_degrees(self) -> float | None:
        """Across the longer side of `image`, where it is known."""
        return self.fov_degrees and scaled_fov(self.fov_degrees, self._share(self.visible_aspect))

    @property
    def visible_box(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom of what `image` shows, in shares of the original's width and height."""
        left, top, right, bottom = self._scene_shares
        spare = 1 - min(self.visible_aspect / self._scene_aspect, self._scene_aspect / self.visible_aspect)
        across = spare * (right - left) / 2 if self._scene_aspect > 1 else 0.0
        down = spare * (bottom - top) / 2 if self._scene_aspect < 1 else 0.0
        return left + across, top + down, right - across, bottom - down

    def visible_camera(self) -> Camera:
        """The level camera of `image`. If its lens is not known, a phone's main one took the scene."""
        usual = Camera(DEFAULT_FOV_DEGREES, self._scene_aspect).reframed(self.visible_aspect)
        return replace(usual, fov_degrees=self.visible_fov_degrees or usual.fov_degrees)

    def whole_camera(self, visible: Camera) -> Camera:
        """The same lens and tilt, with the picture extended from `image` to the whole original."""
        fov = self.fov_degrees or scaled_fov(visible.fov_degrees, 1 / self._share(self.visible_aspect))
        return replace(visible, fov_degrees=fov, aspect=self.aspect, size=self.size)

    def visible_position(self, position: tuple[float, float]) -> tuple[float, float]:
        """From shares of the original's width and height to shares of its scene's. The border counts as its edge."""
        left, top, right, bottom = self._scene_shares
        across, down = (position[0] - left) / (right - left), (position[1] - top) / (bottom - top)
        return min(max(across, 0.0), 1.0), min(max(down, 0.0), 1.0)

    def linear(self, longest: int) -> Tensor:
        """`image` in linear light, `(height, width, 3)`, perhaps reduced towards `longest`."""
        if self.hdr is not None:
            return self.hdr
        image = self.image
        if max(image.size) > 2 * longest:
            image = image.resize(fitted_size(*image.size, longest), Image.Resampling.BOX)
        levels = to_tensor(image)
        return SRGB_LEVELS.index_select(0, levels.flatten().int()).view(levels.shape)

    @property
    def _scene_shares(self) -> tuple[float, float, float, float]:
        if not (self.scene and self.size):
            return 0.0, 0.0, 1.0, 1.0
        (left, top, right, bottom), (width, height) = self.scene, self.size
        return left / width, top / height, right / width, bottom / height

    @property
    def _scene_aspect(self) -> float:
        return _aspect(self.scene) if self.scene else self.aspect

    def _share(self, aspect: float) -> float:
        """The longer side of the scene, cropped to `aspect`, as a share of the original's longer side."""
        if aspect == self.aspect and not self.scene:
            return 1.0
        left, top, right, bottom = self._scene_shares
        shorter = min((right - left) * self.aspect, bottom - top)
        return shorter * max(aspect, 1 / aspect) / max(self.aspect, 1)


def read_photo(source: PhotoSource, longest: int, trim: bool = True) -> Photo:
    """A file, its bytes, a Pillow image, an array or a tensor, reduced until no side exceeds `longest`.

    Arrays are `(height, width)` or `(height, width, 3 or 4)` of sRGB: uint8, uint16, or floats from 0 to 1.
    With `trim`, letterbox bars and plain frames are left out.
    """
    with resolved(source) as source:
        picture = read_picture(source, longest)
        scene = scene_of(picture) if trim else None
        if scene and picture.decoded_size != picture.size:  # the border's edge is known only roughly
            picture = read_picture(source)
            scene = scene_of(picture)
        return as_photo(picture, source, longest, scene)


def as_photo(picture: Picture, source: Resolved, longest: int, scene: Box | None) -> Photo:
    """From a `resolved` source and its picture, of which only the `scene` is kept."""
    width, height = picture.size
    left, top, right, bottom = box = scene or (0, 0, width, height)
    if picture.image is None:
        photo = _linear_photo(picture, box, longest)
    else:
        photo = _display_photo(picture, box, longest, label(source))

    lens = field_of_view(picture.tags, picture.size, (right - left, bottom - top))
    is_whole_width = right - left == width
    return replace(
        photo,
        name=file_name(source),
        sha256=content_hash(source) if isinstance(source, Path) else _pixels_hash(picture),
        fov_degrees=lens and scaled_fov(lens, max(width, height) / max(right - left, bottom - top)),
        panorama=why_not_a_photo(picture, photo.image if is_whole_width else None),
        size=picture.size,
        scene=scene,
        sun=sun_position(picture.tags),
    )


def scene_of(picture: Picture) -> Box | None:
    """What lies inside a picture's border, in its decoded pixels; None if it has no border."""
    width, height = picture.decoded_size
    if picture.image is not None:
        corners = [picture.image.getpixel((x, y)) for x in (0, width - 1) for y in (0, height - 1)]
        if np.ptp(np.array(corners), axis=0).max() > CORNER_TOLERANCE:
            return None
        levels = np.atleast_3d(np.asarray(picture.image))
    else:
        assert picture.linear is not None
        corners_light = picture.linear[[0, 0, -1, -1], [0, -1, 0, -1]]
        if not torch.allclose(corners_light, corners_light[0], rtol=0.05):
            return None
        step = max(1, max(width, height) // _METERED)
        levels = to_bytes(linear_to_srgb(picture.linear * _exposure(picture.linear[::step, ::step]))).numpy()
    scene = find_scene(levels)
    return None if scene == (0, 0, width, height) else scene


def fitted_size(width: float, height: float, longest: int) -> tuple[int, int]:
    """A size with `longest` as its longer side; the shorter one is truncated, as the paper's code does."""
    return tuple(max(1, int(side * longest / max(width, height))) for side in (width, height))  # type: ignore[return-value]


def check_not_panorama(photo: Photo, name: object = None, or_else: str = "give its --fov") -> None:
    """For whoever takes it as the view of an ordinary lens, unless the user gave that lens's field of view."""
    require(not photo.panorama, f"{name or photo.name or UNNAMED}: {photo.panorama}. If it is a photo, {or_else}")


def report_border(photo: Photo, name: object = None) -> None:
    """Says that an estimate leaves out the photo's border, if it has one."""
    if photo.scene and photo.size:
        (left, top, right, bottom), (width, height) = photo.scene, photo.size
        depths = {"left": left, "top": top, "right": width - right, "bottom": height - bottom}
        sides = ", ".join(f"{side} {depth}" for side, depth in depths.items() if depth)
        log.info("%s: trimmed a plain border before estimating (in pixels: %s)", name or photo.name or UNNAMED, sides)


def _linear_photo(picture: Picture, scene: Box, longest: int) -> Photo:
    """A RAW has no units to keep, so its white is that of its exposed picture."""
    assert picture.linear is not None
    linear = _reduced(_visible_light(picture.linear, picture.size, scene), longest)
    gain = _exposure(_reduced(linear, _METERED))
    linear = linear * gain
    photo = Photo(to_image(to_bytes(linear_to_srgb(linear))), picture.size[0] / picture.size[1], hdr=linear)
    return replace(photo, ceiling=gain) if picture.is_raw else replace(photo, scale=1 / gain, ceiling=math.inf)


def _display_photo(picture: Picture, scene: Box, longest: int, name: str) -> Photo:
    assert picture.image
    image, box = picture.image, _visible(picture.image.size, picture.size, scene)
    left, top, right, bottom = _centre(scene)
    size = box[2] - box[0], box[3] - box[1]
    if max(size) > longest:
        size = fitted_size(right - left, bottom - top, longest)
    if box != (0, 0, *image.size):
        image = image.resize((box[2] - box[0], box[3] - box[1]), Image.Resampling.NEAREST, box)  # `crop` has a limit
    shown = to_srgb(image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3) if size != image.size else image, name)
    if shown.mode == "RGBA":
        shown = Image.alpha_composite(Image.new("RGBA", shown.size, "grey"), shown).convert("RGB")
    photo = Photo(shown, picture.size[0] / picture.size[1])

    light = picture.light(longest)
    if light is None:
        return photo
    light = _reduced(_visible_light(light, picture.size, scene), longest)
    before, after = (reduced(luminance(each)[..., None], (64, 64)) for each in (photo.linear(longest), light))
    scale = 1 / gain_to((after / before)[before > 0.02], 50, 1.0)  # most maps lift the midtones too
    ceiling = max(1.0, 0.9 * float(light.max()) / scale)  # its brightest is likely to be where the phone's range ended
    return replace(photo, hdr=light / scale, scale=scale, ceiling=ceiling, has_gain_map=True)


def _pixels_hash(picture: Picture) -> str:
    """Of a picture from memory, at its full size."""
    assert picture.image
    checksum = hashlib.sha256(f"{picture.image.mode}{picture.image.size}".encode())
    checksum.update(picture.image.info.get("icc_profile") or b"")
    checksum.update(picture.image.tobytes())
    return checksum.hexdigest()


def _exposure(linear: Tensor) -> float:
    """The gain that brings the median to middle grey, or less if a tenth of the picture would clip."""
    return min(gain_to(linear, 50, 0.18), gain_to(linear, 90, 1.0))


def _visible_light(linear: Tensor, size: tuple[int, int], scene: Box) -> Tensor:
    left, top, right, bottom = _visible((linear.shape[1], len(linear)), size, scene)
    return linear[top:bottom, left:right]


def _visible(decoded: tuple[int, int], size: tuple[int, int], scene: Box) -> Box:
    """The visible part of a `scene` in a file of `size`, among pixels that were `decoded` at another size."""
    across, down = decoded[0] / size[0], decoded[1] / size[1]
    left, top = math.ceil(scene[0] * across), math.ceil(scene[1] * down)
    right, bottom = math.floor(scene[2] * across + 1e-6), math.floor(scene[3] * down + 1e-6)
    return _centre((left, top, right, bottom))


def _centre(box: Box) -> Box:
    """No longer than `MAX_ASPECT` allows."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    across, down = (max(0, int(side - other * MAX_ASPECT) // 2) for side, other in ((width, height), (height, width)))
    return left + across, top + down, right - across, bottom - down


def _aspect(box: Box) -> float:
    return (box[2] - box[0]) / (box[3] - box[1])


def _reduced(linear: Tensor, longest: int) -> Tensor:
    """Averaged so that every pixel counts alike."""
    if max(linear.shape[:2]) <= longest:
        return linear
    return resampled(linear, fitted_size(linear.shape[1], len(linear), longest))
