"""The probe that a user keeps beside a photo."""

from pathlib import Path

from chromeball.files.photos import Photo
from chromeball.files.signatures import HDR_SUFFIXES
from chromeball.probe.header import read_record
from chromeball.probe.probe import Probe
from chromeball.progress import log


def probe_beside(path: Path, photo: Photo) -> Probe | None:
    """The probe of this very `photo` that lies beside its file at `path`, if a new estimate would not give it again.

    That is one that the user corrected, or made by a slower method or from several photos. It must have a name that
    `estimate` gives it.
    """
    for file in (path.with_name(stem + suffix) for stem in (path.stem, path.name) for suffix in HDR_SUFFIXES):
        record = read_record(file) if file.is_file() else None
        if not record or not record.method or record.sha256 != photo.sha256:
            continue
        probe = Probe.load(file)
        is_corrected = probe.edited or bool(record.edits)
        if is_corrected or record.method != "instant" or any(each.get("kind") == "photo" for each in record.sources):
            which = "corrected" if is_corrected else record.method
            log.info("using the %s probe %s from beside the photo; --method instant estimates afresh", which, file.name)
            return probe
    return None
