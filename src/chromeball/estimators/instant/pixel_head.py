"""From a photo's tokens to what each part of it shows: ground, normals, shading and sunlight."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chromeball.estimators.instant import light_head
from chromeball.estimators.instant.inputs import Patches
from chromeball.models.dinov2 import PATCH

CELLS = 4
"""A patch is this many cells of the maps wide."""
_WIDTH, _FINE_WIDTH = 256, 32


class PredictedPixels(NamedTuple):
    """Each is `(photos, rows, columns, ...)`."""

    ground_log_odds: Tensor
    """That a cell shows level ground, a floor or a table's top."""
    normals: Tensor
    """In the camera's frame."""
    log_shading: Tensor
    """The log of the luminance that a white surface would have there."""
    sunlit_log_odds: Tensor


class PixelHead(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = nn.Linear(features, _WIDTH)
        self.context = nn.Linear(light_head.WIDTH, _WIDTH)
        self.coarse = nn.Sequential(nn.GELU(), nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1))
        self.enlarge = nn.Sequential(nn.GELU(), nn.Conv2d(_WIDTH, _FINE_WIDTH * CELLS**2, 1), nn.PixelShuffle(CELLS))
        self.picture = nn.Conv2d(3, _FINE_WIDTH, 3, padding=1, padding_mode="replicate")
        self.fine = nn.Sequential(
            nn.GELU(),
            nn.Conv2d(_FINE_WIDTH, _FINE_WIDTH, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(_FINE_WIDTH, _FINE_WIDTH, 3, padding=1),
        )
        self.output = nn.Conv2d(_FINE_WIDTH, 6, 1)

    def forward(self, features: Tensor, tokens: Tensor, linear: Tensor, patches: Patches) -> PredictedPixels:
        """`tokens` are the light head's, and `linear` is the pictures, `(photos, 3, height, width)`."""
        rows, columns = (side // PATCH for side in linear.shape[2:])
        embedded = self.features(features[:, 1:]) + self.context(tokens[:, 1:])
        coarse = embedded.mT.unflatten(2, (rows, columns))
        coarse = coarse + self.coarse(coarse)
        level = patches.level[:, None, None, None]
        logs = (_cell_means(linear, CELLS * rows, CELLS * columns) + 2e-3).log() - level
        fine = self.enlarge(coarse) + self.picture(logs)
        outputs = self.output(fine + self.fine(fine)).float().movedim(1, -1)
        ground, normals, log_albedo, sunlit = outputs.split([1, 3, 1, 1], -1)
        log_shading = logs[:, 1] + level[:, 0] - (log_albedo[..., 0] - 1.5)
        normals = F.normalize(normals + torch.tensor([0, 0.3, 0.3], device=normals.device), dim=-1)
        return PredictedPixels(3 * ground[..., 0], normals, log_shading, 3 * sunlit[..., 0])


def _cell_means(pictures: Tensor, rows: int, columns: int) -> Tensor:
    """What `adaptive_avg_pool2d` gives for cells 3.5 pixels wide. On Apple's GPUs it takes only whole numbers."""
    whole_cells = F.interpolate(pictures, (4 * rows, 4 * columns), mode="nearest-exact")
    return F.avg_pool2d(whole_cells, 4)
