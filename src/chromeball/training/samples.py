"""A sample, as the members of a tar file in WebDataset's layout."""

import io
import json
import tarfile
from typing import Any

import numpy as np
import torch
from PIL import Image

from chromeball.files.pictures import to_image, to_tensor

Sample = dict[str, Any]
"""Parts by their suffix: an 8-bit tensor under `png` or `NAME.png`, any tensor under `NAME.npy`, and `json`."""


def pack(key: str, sample: Sample) -> bytes:
    """The same sample always gives the same bytes. A tar file is these in a row, and then `END`."""
    blocks = []
    for suffix, value in sample.items():
        member, content = tarfile.TarInfo(f"{key}.{suffix}"), _encode(suffix.rpartition(".")[2], value)
        member.size = len(content)
        blocks += [member.tobuf(tarfile.USTAR_FORMAT), content, bytes(-len(content) % tarfile.BLOCKSIZE)]
    return b"".join(blocks)


END = bytes(2 * tarfile.BLOCKSIZE)


def unpack(packed: bytes) -> Sample:
    with tarfile.TarFile(fileobj=io.BytesIO(packed + END)) as archive:
        return {
            member.name.partition(".")[2]: _decode(
                member.name.rpartition(".")[2], packed[member.offset_data : member.offset_data + member.size]
            )
            for member in archive
        }


def _encode(kind: str, value: Any) -> bytes:
    buffer = io.BytesIO()
    if kind == "png":
        to_image(value).save(buffer, "PNG", compress_level=3)
    elif kind == "npy":
        np.save(buffer, value.cpu().contiguous().numpy())
    else:
        assert kind == "json", f"a sample cannot hold .{kind}"
        buffer.write(json.dumps(value).encode())
    return buffer.getvalue()


def _decode(kind: str, content: bytes) -> Any:
    if kind == "png":
        return to_tensor(Image.open(io.BytesIO(content), formats=["PNG"]))
    return torch.from_numpy(np.load(io.BytesIO(content))) if kind == "npy" else json.loads(content)
