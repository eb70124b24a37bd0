from pathlib import Path

import chromeball
from chromeball.cli.options import Options, expand_wildcards, keywords


def verify(photos: list[Path] | None = None, /, *, options: Options | None = None) -> int:
    """Check the installed checkpoints, and measure what --fast costs on them.

    Parameters
    ----------
    photos
        The photos to run, or folders of them. By default, the example.
    """
    from chromeball.batch.jobs import find_photos

    found = [photo for source in expand_wildcards(photos or ()) for photo in find_photos(source)]
    report = chromeball.verify(found, **keywords(options))
    print(report.text)
    return int(not report.passed)
