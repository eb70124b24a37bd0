"""`chromeball estimate --together`: from photos and folders to the one probe of their place."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from chromeball.batch.jobs import find_photos, names_a_probe
from chromeball.errors import require
from chromeball.estimators.corrections import EstimateOptions
from chromeball.estimators.engine import Position
from chromeball.estimators.estimator import estimate
from chromeball.estimators.settings import CENTRE, Method
from chromeball.files.outputs import Destination
from chromeball.probe.preview import save_preview
from chromeball.probe.stored import preview_path, probe_files


def save_together(
    sources: Sequence[Path],
    output: Path | None = None,
    method: Method = "auto",
    *,
    poses: Path | None = None,
    fov: float | None = None,
    position: Position = CENTRE,
    preview: bool = False,
    force: bool = False,
    **options: Unpack[EstimateOptions],
) -> Path:
    """Without a file's name in `output`, the probe is `FIRST_together.exr`, after the first photo or folder."""
    photos = list(dict.fromkeys(photo for source in sources for photo in find_photos(source)))
    require(photos, "give the photos to take together")
    if output and names_a_probe(output):
        path = output
    elif sources[0].is_dir():
        path = (output or sources[0]) / f"{sources[0].resolve().name}_together.exr"
    else:
        path = (output or photos[0].parent) / f"{photos[0].stem}_together.exr"
    is_input = path.exists() and any(photo.exists() and path.samefile(photo) for photo in photos)
    require(not is_input, f"{path}: is one of the photos; use another -o")
    Destination([*probe_files(path), *([preview_path(path)] if preview else [])], {}, force).check()

    probe = estimate(photos, method, fov, position, together=True, poses=poses, **options)
    probe.save(path, force)
    if preview:
        first = next(photo for photo in photos if photo.name == probe.record.source)
        save_preview(probe, preview_path(path), first, force)
    return path
