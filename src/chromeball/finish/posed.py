"""One of several views of a place, and how much each of them counts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish.evidence import Evidence
from chromeball.light.camera import Camera, tilt_degrees
from chromeball.light.frame import angle_between

_TILT_DEGREES = 5.0
"""A view whose horizon differs from the others' by much more than this is taken to be wrong about it."""


@dataclass(frozen=True)
class PosedView:
    """The first of a list sets the frame and the exposure."""

    photo: Photo
    evidence: Evidence
    rotation: Tensor = field(default_factory=lambda: torch.eye(3))
    """From its camera's frame to the first's."""
    gain: Tensor = field(default_factory=lambda: torch.ones(3))
    """The RGB that its white has in the first's exposure."""

    @property
    def camera(self) -> Camera:
        return self.evidence.camera

    @property
    def ahead(self) -> Tensor:
        return -self.rotation[:, 2]


def independence(views: Sequence[PosedView]) -> Tensor:
    """How many independent views each is worth. Those that show the same directions share one vote."""
    ahead = torch.stack([view.ahead for view in views])
    widths = torch.tensor([view.camera.fov_degrees for view in views]).deg2rad()
    overlaps = (1 - 2 * angle_between(ahead[:, None], ahead) / (widths + widths[:, None])).clamp(min=0)
    legibility = torch.tensor([_legibility(view.photo) for view in views])
    return legibility.square() / (overlaps @ legibility)


def common_camera(views: Sequence[PosedView], weights: Tensor) -> Camera:
    """The first view's, with the tilt on which all agree."""
    ups = torch.stack([view.rotation @ view.camera.to_level()[1] for view in views])
    up = F.normalize(weights @ ups, dim=0)
    for _ in range(5):
        closeness = 1 / (1 + (angle_between(ups, up).rad2deg() / _TILT_DEGREES).square()).sqrt()
        up = F.normalize((weights * closeness) @ ups, dim=0)
    pitch, roll = tilt_degrees(up)
    return replace(views[0].camera, pitch_degrees=round(pitch, 2), roll_degrees=round(roll, 2))


def _legibility(photo: Photo) -> float:
    """1 for a photo that is exposed as usual, and near 0 for the ends of a bracket or a fade."""
    counts = torch.tensor(photo.image.convert("L").histogram())
    return min(max(float(counts[24:245].sum() / counts.sum()) / 0.6, 0.05), 1.0)
