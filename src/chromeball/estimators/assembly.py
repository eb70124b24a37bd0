"""From the evidence of one view, or of several, to a probe with its record."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from chromeball.estimators.engine import Position
from chromeball.estimators.settings import Settings
from chromeball.files.photos import Photo
from chromeball.finish.framing import for_whole_file
from chromeball.finish.merging import finish_views
from chromeball.finish.posed import PosedView
from chromeball.finish.solar import locate_sun
from chromeball.light.camera import Camera
from chromeball.models.devices import without_autocast
from chromeball.probe.probe import Probe
from chromeball.probe.record import LINEAR_PHOTO, Record


@without_autocast()
def assemble_probe(
    views: Sequence[PosedView],
    settings: Settings,
    position: Position,
    further: tuple[dict[str, Any], ...] = (),
    size: tuple[int, int] | None = None,
) -> Probe:
    """In the first view's frame and units.

    `further` goes into the record's sources. `size` is the camera's, if the first view was reduced from it.
    """
    photo, recorded = views[0].photo, settings.recorded()
    shows_photo = bool(recorded.get("finish"))
    evidence, light = finish_views(views, shows_photo, settings.width // 2)
    light, confidence, solar_sources = locate_sun(light, evidence, photo, shows_photo)
    light, camera = for_whole_file(light, evidence.camera, photo)
    if size:
        camera = replace(camera, size=size, aspect=size[0] / size[1])
    ambient, key = light.times(photo.scale)

    if settings.paints:
        recorded["position"] = list(position)
    if photo.has_own_units:
        recorded[LINEAR_PHOTO] = True
    recorded |= _visible_part(photo, evidence.camera)
    sources = (*further, *solar_sources)
    record = Record(photo.name, photo.sha256, settings.method, settings.seed, recorded, confidence, sources)
    return Probe.from_parts(ambient, key, camera, record, white=photo.scale, balls=evidence.balls)


def _visible_part(photo: Photo, visible: Camera) -> dict[str, Any]:
    """What the record says of a photo that was not looked at whole."""
    notes: dict[str, Any] = {}
    if photo.scene:
        notes["scene_pixels"] = list(photo.scene)
    if photo.aspect != photo.visible_aspect:
        notes["crop_fov_degrees"] = visible.fov_degrees
    return notes
