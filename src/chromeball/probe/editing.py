"""Corrections to a probe's light and camera, kept with it so that they can be undone."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from chromeball.errors import require
from chromeball.files.hashes import content_hash
from chromeball.files.inputs import PhotoSource, rereadable
from chromeball.files.numbering import move_aside
from chromeball.files.outputs import Destination, Status, names_a_folder, status_of
from chromeball.files.plates import Plate, read_plate
from chromeball.light.camera import Camera
from chromeball.light.lens import refocus_turns
from chromeball.probe.clicks import shadow_contrast
from chromeball.probe.corrections import Step, needs_key, summed
from chromeball.probe.edits import EditOptions, Edits
from chromeball.probe.header import read_header
from chromeball.probe.layers import Layers
from chromeball.probe.lighting import ProbeSource, as_probe, camera_for, shares_camera
from chromeball.probe.preview import save_preview
from chromeball.probe.probe import Probe
from chromeball.probe.stored import preview_path, probe_files
from chromeball.probe.track import clip_source
from chromeball.progress import log

_OURS = (Status.OURS, Status.HANDMADE, Status.UNPROVEN)


def edit(
    probe: ProbeSource,
    output: str | os.PathLike[str] | None = None,
    *,
    photo: PhotoSource | None = None,
    undo: bool = False,
    reset: bool = False,
    preview: bool = False,
    force: bool = False,
    **edits: Unpack[EditOptions],
) -> Probe:
    """Corrects a probe's light or camera. The edits are stored with it, and can be undone.

    Parameters
    ----------
    probe
        A `Probe`, or the path of a probe or of any 2:1 `.exr` or `.hdr` panorama.
    output
        A file or folder to save the result to. By default a probe's file is edited in place, and a `Probe`
        is not saved.
    photo
        The photo that points refer to. It is found unaided if it lies beside the probe.
    undo
        First take back the last edit.
    reset
        First take back every edit.
    preview
        Also write `NAME_preview.png`.
    force
        Replace any file that is in the way. By default an earlier result moves aside, and any other file is
        kept.
    **edits
        The corrections: the fields of `Edits`.

    Returns
    -------
    Probe
        The corrected probe.

    Examples
    --------
    >>> chromeball.edit("street.exr", key=(120, 35), key_kelvin=4500)
    """
    asked = Edits.only(edits)
    require(asked or undo or reset or preview, "there is nothing to change; `chromeball edit --help` lists the edits")
    source = None if isinstance(probe, Probe) else Path(probe)
    probe = as_probe(probe)
    path = output_path(probe, source, output)
    require(path or not preview, "a preview is saved beside its probe; give an output")
    in_place = bool(source and path and path.exists() and path.samefile(source))
    if source and in_place and not force:
        require(read_header(source), f"{source}: is not chromeball's, so it is kept; use -o, or --force to edit it")
    if path and in_place and status_of(preview_path(path)) in _OURS:
        preview = True  # or it would go on showing the light before the edit
    if path and preview:
        Destination([preview_path(path)], {}, force).check()  # now, or a second try would add the edit twice

    if undo or reset:
        probe = undone(probe, everything=reset)
    if photo is None and (preview or needs_photo(probe, asked)):
        photo = photo_beside(source, probe)
    photo = None if photo is None else rereadable(photo)
    plate = None if photo is None else read_plate(photo)
    probe = apply_edits(probe, asked, plate)

    if path:
        _save(probe, path, force, in_place)
    if path and preview:
        save_preview(probe, preview_path(path), photo, force)
        if photo is None and probe.camera.size and probe.record.source:
            log.warning("the preview lacks its photo, which is not beside the probe; name it with --photo")
    return probe


def apply_edits(probe: Probe, edits: Edits, plate: Plate | None = None) -> Probe:
    """`plate` is the photo that pixels refer to. Only `match_shadow` needs it, if the probe knows its photo's size."""
    if not edits:
        return probe
    original, steps = _history(probe)
    return _with_track_of(probe, _rebuilt(original, [*steps, _step(probe, edits, plate)]))


def edited_estimate(probe: Probe, edits: Edits, photo: PhotoSource) -> Probe:
    """With edits that are settings of the run that made it. It stays that run's result, for a rerun to replace."""
    if not edits:
        return probe
    edited = apply_edits(probe, edits, read_plate(photo) if needs_photo(probe, edits) else None)
    assert edited.known
    return replace(edited, balls=probe.balls, known=replace(edited.known, edited=False))


def light_for(plate: Plate, probe: Probe, edits: Edits) -> tuple[Probe, Camera]:
    """The corrected light for a photo, and that photo's corrected camera.

    A panorama, or the probe of a photo of another shape, keeps its own horizon however the camera tilts.
    """
    if shares_camera(plate.photo, probe):
        probe = apply_edits(probe, edits, plate)
        return probe, camera_for(plate.photo, probe)
    if not edits:
        return probe, camera_for(plate.photo, probe)
    steps = [_step(probe, edits, plate)]
    layers = replace(Layers.of(probe, needs_key(steps)), has_lens=False)
    correction = summed(layers, steps)
    camera = correction.camera
    levelled = correction.rotated(camera.to_level(correction.rotation.dtype))
    levelled = replace(levelled, camera=replace(camera, pitch_degrees=0.0, roll_degrees=0.0))
    record = replace(probe.record, edits=(*probe.record.edits, steps[0].as_json()))
    ambient, key = layers.corrected(levelled)
    light = Probe.from_parts(ambient, key, levelled.camera, record, white=probe.white, edited=True)
    return light, camera


def undone(probe: Probe, everything: bool = False) -> Probe:
    """The probe as it was before its last edit, or before all of them."""
    original, steps = _history(probe)
    require(
        steps or not probe.record.edits,
        "the probe's edits can no longer be undone, as it was changed in other ways since, or lost its original",
    )
    require(steps or everything, "the probe has no edit to undo")
    return _with_track_of(probe, _rebuilt(original, [] if everything else steps[:-1]))


def needs_photo(probe: Probe, edits: Edits) -> bool:
    return bool(edits.match_shadow) or (edits.has_pixels and probe.camera.size is None)


def photo_beside(path: Path | None, probe: Probe) -> Path | None:
    """The very photo that the probe in this file was made from, if it lies in the same folder."""
    record = probe.record
    if path and record.method and record.source and not clip_source(record):
        photo = path.parent / Path(record.source).name
        if photo.is_file() and content_hash(photo) == record.sha256:
            return photo
    return None


def output_path(probe: Probe, source: Path | None, output: str | os.PathLike[str] | None) -> Path | None:
    """Where `edit` saves. A link is followed, so that the file it names is the one that changes."""
    if output is None:
        return source.resolve() if source and source.is_symlink() else source
    path = Path(output)
    if names_a_folder(path):
        path /= source.name if source else f"{Path(probe.record.source or 'probe').stem}.exr"
    return probe_files(path)[0]


def _save(probe: Probe, path: Path, force: bool, in_place: bool) -> None:
    """A file that another program has written to may hold more than its map, so it moves aside first."""
    statuses = {status_of(file) for file in probe_files(path)}
    changed_elsewhere = statuses & {Status.EDITED, Status.FOREIGN}
    if in_place and changed_elsewhere and Status.READ_ONLY not in statuses and not force:
        move_aside(probe_files(path), path.stem)
    probe.save(path, force, in_place=in_place)


def _history(probe: Probe) -> tuple[Probe, list[Step]]:
    """The probe that edits start from, and those that lead from there to this one."""
    original = probe.original or probe
    return original, [Step.from_json(each) for each in probe.record.edits[len(original.record.edits) :]]


def _step(probe: Probe, edits: Edits, plate: Plate | None) -> Step:
    step = Step(edits)
    if plate and not shares_camera(plate.photo, probe):
        camera = camera_for(plate.photo, probe)
        step = replace(step, photo_lens=(camera.fov_degrees, camera.aspect))
    if edits.has_pixels:
        size = plate.size if plate else probe.camera.size
        require(size, "the probe does not know its photo's size, which pixels are counted in; name it with --photo")
        step = replace(step, photo_size=size)
    if edits.match_shadow:
        require(plate, "--match-shadow reads the photo, which is not beside the probe; name it with --photo")
        assert plate
        step = replace(step, shadow_contrast=shadow_contrast(plate, *edits.match_shadow))
    return step


def _rebuilt(original: Probe, steps: Sequence[Step]) -> Probe:
    original = replace(original, radiance=original.radiance.copy())  # callers may change pixels in place
    if not steps:
        return original
    layers = Layers.of(original, needs_key(steps))
    if any(step.photo_lens for step in steps):
        layers = replace(layers, has_lens=False)
    correction = summed(layers, steps)
    record = replace(original.record, edits=(*original.record.edits, *(step.as_json() for step in steps)))
    ambient, key = layers.corrected(correction)
    return Probe.from_parts(
        ambient, key, correction.camera, record, white=original.white, edited=True, original=original
    )


def _with_track_of(before: Probe, after: Probe) -> Probe:
    """A clip's turns were measured through its lens, so they change with it."""
    if before.track is None:
        return after
    rotations = refocus_turns(before.track.rotations, before.camera, after.camera)
    return replace(after, track=replace(before.track, rotations=rotations))
