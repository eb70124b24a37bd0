"""A map, or a camera's turns, whose pictures turn out to have been taken through another lens.

What the photo shows moves to where the new lens sees the same pixel. Around the photo the change fades out, so the
light that comes from beside and behind the camera stays where it was.
"""

import math
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.light.camera import Camera
from chromeball.light.frame import from_directions, lookup_in, resize

_FADE = math.radians(35)
_FINEST_HEIGHT = 1024
"""A smaller map is sampled more finely than its texels, so that no small lamp is missed."""


def refocus_rays(rays: Tensor, old: Camera, new: Camera) -> Tensor:
    """Where unit directions move to. Swapping the cameras gives the inverse."""
    if old.fov_degrees == new.fov_degrees:
        return rays
    old_reach, new_reach = (math.hypot(*camera.half_extent) for camera in (old, new))
    old_corner, new_corner = math.atan(old_reach), math.atan(new_reach)
    unmoved = max(old_corner, new_corner) + _FADE
    angle = torch.atan2(rays[..., :2].norm(dim=-1), -rays[..., 2])
    inside = (angle.tan() * (new_reach / old_reach)).atan()
    around = new_corner + (angle - old_corner) * ((unmoved - new_corner) / (unmoved - old_corner))
    moved = torch.where(angle <= old_corner, inside, torch.where(angle < unmoved, around, angle))[..., None]
    return torch.cat([F.normalize(rays[..., :2], dim=-1) * moved.sin(), -moved.cos()], -1)


def refocus(radiance: Tensor, old: Camera, new: Camera) -> Tensor:
    """The map after that move. Everything keeps its radiance, as it keeps its level in the photo."""
    if old.fov_degrees == new.fov_degrees:
        return radiance
    height, along = len(radiance), lookup_in(radiance)
    fineness = min(max(_FINEST_HEIGHT // height, 1), 3)
    return resize(from_directions(fineness * height, lambda rays: along(refocus_rays(rays, new, old))), height)


def refocus_turns(rotations: Tensor, old: Camera, new: Camera) -> Tensor:
    """A camera's `(frames, 3, 3)` rotations that move its picture's middle as far through the new lens.

    The first stays. Swapping the cameras gives the inverse.
    """
    if old.fov_degrees == new.fov_degrees:
        return rotations
    exact = rotations.double()
    widening = max(new.half_extent) / max(old.half_extent)
    tilt_pan_and_roll = exact.new_tensor([widening, widening, 1])
    steps = _rotation_vectors(exact[:-1].mT @ exact[1:]) * tilt_pan_and_roll
    return torch.stack(list(accumulate(_rotations(steps), torch.matmul, initial=exact[0]))).to(rotations)


def _rotation_vectors(rotations: Tensor) -> Tensor:
    """Each rotation's axis times its angle in radians."""
    skew = (rotations - rotations.mT) / 2
    axes_times_sines = torch.stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]], -1)
    cosines = (rotations.diagonal(dim1=1, dim2=2).sum(-1, keepdim=True) - 1) / 2
    return F.normalize(axes_times_sines, dim=-1) * torch.atan2(axes_times_sines.norm(dim=-1, keepdim=True), cosines)


def _rotations(vectors: Tensor) -> Tensor:
    """The inverse of `_rotation_vectors`."""
    return torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3).to(vectors)[None], vectors[:, None]))
