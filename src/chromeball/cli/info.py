from json import dumps
from pathlib import Path

import chromeball


def info(probe: Path, /, *, json: bool = False) -> None:
    """Say what a probe holds: its key light, its camera, where it came from, and its edits.

    Parameters
    ----------
    probe
        The probe to describe, or any 2:1 .exr or .hdr panorama.
    json
        Print the description as JSON.
    """
    from chromeball.probe.summary import report

    print(dumps(chromeball.info(probe), indent=2) if json else report(chromeball.Probe.load(probe)))
