"""A probe's light, brought to the photo's exposure."""

import math

from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.files.plates import Plate
from chromeball.insertion.illumination import Illumination
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import luminance
from chromeball.probe.editing import light_for
from chromeball.probe.edits import Edits
from chromeball.probe.lighting import level, resize, shares_camera
from chromeball.probe.probe import Probe
from chromeball.probe.record import Record
from chromeball.probe.summary import announce
from chromeball.progress import log

_CONTRAST_EDITS = ("key_strength", "key_kelvin", "fill", "match_shadow")


def exposed_light(
    plate: Plate, linear: Tensor, probe: Probe, edits: Edits, expose: bool | None
) -> tuple[Illumination, Camera, bool]:
    """The corrected light in the units of the plate's pixels, the plate's camera, and whether the user has set how
    deep the light's shadows are.

    `linear` is the plate's thumbnail. By default, only a probe that was not made from this photo is metered to it.
    """
    corrected, camera = light_for(plate, probe, edits)
    announce(corrected, camera)
    is_borrowed = plate.photo.name and probe.record.source not in (None, plate.photo.name)
    if is_borrowed and shares_camera(plate.photo, probe) and edits.pitch is None and not edits.horizon:
        log.warning("using the camera of %s, whose probe this is; --pitch and --fov correct it", probe.record.source)

    if expose is None:
        expose = not _made_from(probe.record, plate.photo)
    if expose:  # by the light as it came, or the exposure would undo its corrections
        uncorrected, its_camera = corrected, camera
        if probe.original or edits != edits.of_camera:
            uncorrected, its_camera = light_for(plate, probe.original or probe, edits.of_camera)
        gain = _exposure(_levelled(uncorrected), its_camera, _without_border(linear, plate.photo), plate.is_linear)
    else:
        gain = 1.0 if plate.is_linear else 1 / (probe.white or plate.photo.scale)
    white = plate.photo.scale if plate.is_linear else 1.0
    return Illumination.of(_levelled(corrected), gain, white), camera, _has_set_contrast(corrected)


def _has_set_contrast(probe: Probe) -> bool:
    return any(name in step for step in probe.record.edits for name in _CONTRAST_EDITS)


def _levelled(probe: Probe) -> Probe:
    return level(resize(probe, min(2 * len(probe.radiance), 2048)))


def _made_from(record: Record, photo: Photo) -> bool:
    """A photo in memory has no file to compare, so any probe that was estimated from one is trusted."""
    return record.method is not None and (record.sha256 == photo.sha256 or not (record.source or photo.name))


def _without_border(linear: Tensor, photo: Photo) -> Tensor:
    """A picture of the whole photo, with its border black."""
    if photo.scene is None:
        return linear
    left, top, right, bottom = photo.visible_box
    across, down = ((pixel_centres(*linear.shape[:2]) + 1) / 2).unbind(-1)
    return linear * ((left < across) & (across < right) & (top < down) & (down < bottom))[..., None]


def _exposure(levelled: Probe, camera: Camera, photo: Tensor, unclipped: bool) -> float:
    """The factor that makes the camera's view of a panorama as bright as the photo, at the median pixel."""
    shown = luminance(photo)
    seen = luminance(camera.photograph(levelled.tensor, *photo.shape[:2]))
    well_exposed = (photo.amax(-1) < 0.98) & (shown > 0.002)
    usable = (seen > 0) & (shown > 0) & (well_exposed | unclipped)
    if not usable.any():
        log.warning("the panorama keeps its own exposure: it or the photo is blank where the camera looks")
        return 1.0
    gain = float((shown[usable] / seen[usable]).median())
    log.info("exposed the panorama to the photo by %+.1f stops", math.log2(gain))
    return gain
