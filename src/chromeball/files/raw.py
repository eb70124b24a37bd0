"""Camera RAW, developed to linear light by LibRaw."""

from pathlib import Path

import numpy as np
import torch

from chromeball.errors import ChromeballError, cause, require_extra
from chromeball.files.decoded import Picture
from chromeball.files.exif import tags_in_tiff
from chromeball.files.sources import check_size, explain_too_large


def read_raw(path: Path, longest: int | None = None) -> Picture:
    """Upright linear Rec. 709 with the camera's white balance, in which the sensor clips at 1.

    It is developed at half size if its longer side would still reach `longest`.
    """
    require_extra(f"{path}: camera RAW", "raw", "rawpy")
    import rawpy

    try:
        with explain_too_large(path), path.open("rb") as file, rawpy.imread(file) as raw:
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
    shorter, longer = sorted((sizes.width, sizes.height))
    size = (longer, shorter) if linear.shape[1] >= len(linear) else (shorter, longer)
    size = size if half else (linear.shape[1], len(linear))
    return Picture(size, linear=linear.expand(-1, -1, 3), is_raw=True, tags=tags_in_tiff(path))
