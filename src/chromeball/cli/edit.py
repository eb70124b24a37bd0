from pathlib import Path

import chromeball
from chromeball.cli.edit_options import Corrections, edit_keywords
from chromeball.cli.options import Output
from chromeball.progress import log


def edit(
    probe: Path,
    /,
    *,
    output: Output = None,
    photo: Path | None = None,
    undo: bool = False,
    reset: bool = False,
    preview: bool = False,
    force: bool = False,
    corrections: Corrections | None = None,
) -> None:
    """Correct a probe's light or camera. Edits are stored with it, and can be undone.

    Parameters
    ----------
    probe
        The probe to correct, or any 2:1 .exr or .hdr panorama.
    output
        The .exr or .hdr file, or the folder, to save to. By default the probe is edited in place.
    photo
        The photo that points refer to. It is found unaided if it lies beside the probe.
    undo
        First take back the last edit.
    reset
        First take back every edit, which gives the estimate again.
    preview
        Also write NAME_preview.png. One that is there already is always brought up to date.
    force
        Replace any file that is in the way.
    """
    edits = edit_keywords(corrections)
    edited = chromeball.edit(probe, output, photo=photo, undo=undo, reset=reset, preview=preview, force=force, **edits)

    from chromeball.probe.editing import output_path
    from chromeball.probe.summary import describe

    log.info("%s", describe(edited))
    print(output_path(edited, probe, output))
