"""The subject's matte, from BiRefNet as an ONNX graph, which brings no code of its own."""

import os
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.errors import require_extra
from chromeball.models.fetch import fetch
from chromeball.models.loading import explain_bad_checkpoint
from chromeball.models.table import MATTE, Checkpoint

_SIDE = 1024
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def matte_checkpoints() -> list[Checkpoint]:
    """What `Matting` loads. Without its extra, a job is refused here, before it downloads anything."""
    require_extra("finding the subject", "matte", "onnxruntime", alternative="give --matte FILE")
    return [MATTE]


class Matting:
    def __init__(self, models: Path | None) -> None:
        (folder,) = fetch(matte_checkpoints(), models)
        (name,) = MATTE.files
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for a program that had imported it already
        options = onnxruntime.SessionOptions()
        options.enable_cpu_mem_arena, options.log_severity_level = False, 3  # the arena would keep gigabytes
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other jobs may need the cores
        with explain_bad_checkpoint(folder / name):
            self.session = onnxruntime.InferenceSession(folder / name, options, ["CPUExecutionProvider"])
        self.logits = lru_cache(1)(self._logits)

    def __call__(self, image: Image.Image) -> Tensor:
        """`(height, width)`, in 8-bit steps so that it reaches 0 and 1."""
        logits = self.logits(image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR).tobytes())
        matte = F.interpolate(logits.sigmoid(), image.size[::-1], mode="bilinear", antialias=True)[0, 0]
        return matte.mul_(255).round_().div_(255)

    def _logits(self, levels: bytes) -> Tensor:
        pixels = torch.frombuffer(bytearray(levels), dtype=torch.uint8).view(1, _SIDE, _SIDE, 3) / 255
        pixels = ((pixels - torch.tensor(_MEAN)) / torch.tensor(_DEVIATION)).permute(0, 3, 1, 2).contiguous()
        return torch.from_numpy(self.session.run(None, {self.session.get_inputs()[0].name: pixels.numpy()})[-1])
