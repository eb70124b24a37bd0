"""From the part of a photo that an engine looked at, back to the whole file."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from chromeball.files.photos import Photo
from chromeball.finish.finish import Finished
from chromeball.light.camera import Camera, tilt_degrees
from chromeball.light.rotation import rotate

_NEGLIGIBLE_DEGREES = 0.25


def for_whole_file(light: Finished, visible: Camera, photo: Photo) -> tuple[Finished, Camera]:
    """The light and camera in which pixel coordinates are those of the file, with its border.

    A camera looks at the centre of its picture. So where a border is uneven, the camera turns from the scene's
    centre to the file's, and the map follows it.
    """
    camera = photo.whole_camera(visible)
    to_whole = to_whole_file(visible, photo)
    if to_whole[2, 2] > math.cos(math.radians(_NEGLIGIBLE_DEGREES)):
        return light, camera

    pitch, roll = tilt_degrees(up=to_whole @ visible.to_level()[1])
    turned = Finished(rotate(light.ambient, to_whole), light.key and light.key.rotated(to_whole))
    return turned, replace(camera, pitch_degrees=round(pitch, 2), roll_degrees=round(roll, 2))


def to_whole_file(visible: Camera, photo: Photo) -> Tensor:
    """The rotation from the frame of the camera that looks at the scene's centre to that of the whole file's."""
    left, top, right, bottom = photo.visible_box
    centre = torch.tensor([(1 - left - right) / (right - left), (1 - top - bottom) / (bottom - top)])
    back = -visible.rays(centre)
    across = F.normalize(torch.linalg.cross(torch.tensor([0.0, 1.0, 0.0]), back), dim=0)
    return torch.stack([across, torch.linalg.cross(back, across), back])
