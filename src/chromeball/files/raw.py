"""Camera RAW, developed to linear light by LibRaw."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from chromeball.errors import ChromeballError, cause, require_extra
from chromeball.files.sources import check_file, check_size, holding

RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".srf", ".sr2", ".raf", ".orf", ".rw2"),
    *(".pef", ".srw", ".rwl", ".3fr", ".iiq", ".erf", ".mrw", ".dcr", ".kdc", ".mos", ".mef"),
)


def read_raw(path: Path, longest: int | None = None) -> Tensor:
    """Upright linear Rec. 709 with the camera's white balance, in which the sensor clips at 1.

    It is developed at half size if its longer side would still reach `longest`.
    """
    check_file(path)
    require_extra(f"{path}: camera RAW", "raw", "rawpy")
    import rawpy

    try:
        with holding(path), path.open("rb") as file, rawpy.imread(file) as raw:
            sizes = raw.sizes
            check_size(path, sizes.raw_width, sizes.raw_height)
            half = longest is not None and max(sizes.width, sizes.height) >= 2 * longest
            levels = raw.postprocess(
                half_size=half, use_camera_wb=True, no_auto_bright=True, gamma=(1, 1), output_bps=16
            )
            linear = torch.from_numpy(np.divide(levels, 65535, dtype=np.float32))
    except (rawpy.LibRawError, OSError) as error:
        reason = error.args[0].decode() if isinstance(error.args[0], bytes) else cause(error)
        raise ChromeballError(f"{path}: damaged, or from a camera that LibRaw does not know ({reason})") from error
    return linear.expand(-1, -1, 3)
