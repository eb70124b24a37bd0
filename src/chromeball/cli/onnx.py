from pathlib import Path

import chromeball
from chromeball.cli.options import Output


def onnx(
    *,
    output: Output = None,
    page: bool = False,
    head: Path | None = None,
    models: Path | None = None,
    force: bool = False,
) -> None:
    """Write instant as one ONNX file, from a picture to its camera, key light and spherical harmonics.

    Parameters
    ----------
    output
        The .onnx file, or the folder, to save to. By default, instant.onnx.
    page
        Also write NAME.html, which runs the model in a browser and lights a three.js object over the photo.
    head
        A head from `chromeball train instant`, to use in place of the shipped one.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    force
        Replace any file that is in the way.
    """
    print(*chromeball.save_onnx(output, page=page, head=head, models=models, force=force), sep="\n")
