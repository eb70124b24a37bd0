"""The scene model: what each pixel of a photo shows, by `instant`'s network."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.estimators.instant.edges import enlarge_along_edges
from chromeball.estimators.instant.engine import load_model
from chromeball.estimators.instant.inputs import FINE_TOKENS
from chromeball.estimators.instant.model import InstantModel
from chromeball.files.photos import Photo
from chromeball.files.pictures import to_tensor
from chromeball.light.camera import Camera


@dataclass(frozen=True)
class SceneMaps:
    """Each spans the photo's `image` and is `(height, width)`, unless it says otherwise."""

    ground: Tensor
    """The probability that a pixel shows level ground, a floor or a table's top."""
    normals: Tensor
    """Unit vectors in the camera's frame (X right, Y up, Z towards the viewer), `(height, width, 3)`."""
    log_shading: Tensor
    """The natural logarithm of the luminance that a white surface would have there, where the photo's white is 1."""
    sunlit: Tensor
    """The probability that the sun, or a lamp as hard, shines on what a pixel shows."""
    camera: Camera
    """The one that the network sees in the photo."""


def scene_maps(photo: Photo, device: torch.device, models: Path | None = None, head: Path | None = None) -> SceneMaps:
    """The maps of a photo, at the size of its `image`. The network sees about 340 pixels along the longer side.

    It shares its loaded model with `instant`, and keeps the last photo's maps, so do not change them in place.
    `models` and `head` are as in `Settings`.
    """
    model = load_model(head, device, models)
    require(isinstance(model, InstantModel), f"{head}: a head in format 1 gives no maps of a scene; train a new one")
    assert isinstance(model, InstantModel)
    return _maps(model, photo.image.tobytes(), photo.image.size, photo.visible_aspect, photo.visible_fov_degrees)


@lru_cache(maxsize=1)
def _maps(model: InstantModel, pixels: bytes, size: tuple[int, int], aspect: float, fov: float | None) -> SceneMaps:
    photo = Photo(Image.frombytes("RGB", size, pixels), aspect, fov_degrees=fov)
    (evidence,) = model([photo], FINE_TOKENS)
    coarse = evidence.pixels
    assert coarse
    stacked = torch.dstack([coarse.ground, coarse.normals, coarse.log_shading, coarse.sunlit])  # type: ignore[list-item]
    fine = enlarge_along_edges(stacked, to_tensor(photo.image) / 255)
    normals = F.normalize(fine[..., 1:4], dim=-1)
    return SceneMaps(fine[..., 0], normals, fine[..., 4], fine[..., 5], evidence.camera)
