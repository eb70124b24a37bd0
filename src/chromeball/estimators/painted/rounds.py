"""Keeps the finished rounds of an `iterative` run, so that an interrupted one can resume."""

import hashlib
import shutil
from collections import UserDict
from pathlib import Path

import platformdirs
from safetensors.torch import load_file, save_file
from torch import Tensor

from chromeball.files.atomic import replacing
from chromeball.progress import log


class SavedRounds(UserDict[int, Tensor]):
    """Median brackets in the user's cache folder, under a digest of all that they depend on."""

    def __init__(self, *causes: bytes) -> None:
        digest = hashlib.sha256(b"\0".join(causes)).hexdigest()[:32]
        self.folder = platformdirs.user_cache_path("chromeball") / "rounds" / digest
        self.data = {int(path.stem): load_file(path)["median"].clone() for path in self.folder.glob("*.safetensors")}
        if self.data:
            log.info("resuming after round %d", len(self.data))

    def __setitem__(self, index: int, median: Tensor) -> None:
        with replacing(self.folder / f"{index}.safetensors") as partial:
            save_file({"median": median.contiguous()}, partial)
        self.data[index] = median

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def fingerprint(paths: list[Path]) -> bytes:
    """Changes when a file in these checkpoints does, without reading gigabytes."""
    files = sorted(file for path in paths for file in [path, *path.rglob("*")] if file.is_file())
    return repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]).encode()
