"""Random photos of a panorama, as varied as people's: lens, tilt, subject, exposure, colour, tone curve and JPEG."""

import io
import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from chromeball.files.pictures import to_image, to_tensor
from chromeball.light.camera import Camera
from chromeball.light.colour import linear_to_srgb, luminance, srgb_to_linear, to_bytes
from chromeball.light.exposure import gain_to
from chromeball.light.frame import energy, resize, turn
from chromeball.synthetic.shapes import Shape, render_shapes

YAW_STEPS = 64
"""Yaws are whole columns of the maps that the losses use."""
ASPECTS = {4 / 3: 8, 3 / 2: 3, 16 / 9: 2, 1.0: 2, 3 / 4: 3, 2 / 3: 1, 9 / 16: 1, 2.6: 0.5}
"""With their weights."""


class Snapshot(NamedTuple):
    photo: Image.Image
    camera: Camera
    yaw_degrees: float
    mirrored: bool
    gain: Tensor
    """RGB factors that bring the panorama to the photo's exposure and white balance."""


def oriented(panorama: Tensor, yaw_degrees: float, mirrored: bool) -> Tensor:
    return turn(panorama.flip(-2) if mirrored else panorama, yaw_degrees)


def take_snapshot(panorama: Tensor, aspect: float, size: tuple[int, int], chance: random.Random) -> Snapshot:
    """`size` is height and width."""
    camera = _random_camera(aspect, chance)
    yaw, mirrored = chance.randrange(YAW_STEPS) * 360 / YAW_STEPS, chance.random() < 0.5
    scene = oriented(panorama, yaw, mirrored)
    if chance.random() < 0.5 and (shapes := _random_shapes(scene, camera, chance)):
        view = render_shapes(scene, camera, shapes, size, 10, torch.Generator().manual_seed(chance.getrandbits(32)))
    else:
        view = camera.photograph(scene, *size)
    balance = torch.tensor([chance.gauss(0, 0.08), chance.gauss(0, 0.025), chance.gauss(0, 0.1)]).exp()
    if chance.random() < 0.3:  # the camera's own white balance
        light = energy(resize(panorama, 8)) + 1e-12
        balance *= (luminance(light) / light).clamp(0.25, 4) ** chance.random()
    view = view * balance
    photo = _develop(view, chance)
    shown, true = (luminance(picture[::4, ::4]) for picture in (srgb_to_linear(to_tensor(photo) / 255), view))
    return Snapshot(photo, camera, yaw, mirrored, balance * (shown.median() + 1e-4) / (true.median() + 1e-12))


def _random_camera(aspect: float, chance: random.Random) -> Camera:
    fov = chance.gauss(70, 9) if chance.random() < 0.65 else chance.uniform(32, 125)
    pitch = chance.gauss(0, 2) if chance.random() < 0.4 else chance.gauss(-6, 17)
    roll = chance.gauss(0, 1.2 if chance.random() < 0.88 else 8)
    return Camera(min(max(fov, 30), 130), aspect, min(max(pitch, -55), 45), roll)


def _random_shapes(scene: Tensor, camera: Camera, chance: random.Random) -> Sequence[Shape]:
    shapes = []
    for _ in range(chance.randint(1, 4)):
        point = torch.tensor([chance.uniform(-0.85, 0.85), chance.uniform(-0.2, 1.05)])
        x, y, z = (camera.to_level() @ camera.rays(point)).tolist()
        if y > -0.08:
            continue
        distance = camera.height_metres / -y
        radius = min(distance * max(camera.half_extent) * chance.uniform(0.06, 0.25), distance / 4)
        grey = chance.uniform(0.08, 0.75)
        colour = [min(0.9, grey * math.exp(chance.gauss(0, spread))) for spread in [chance.choice([0.05, 0.5])] * 3]
        texture = None
        if chance.random() < 0.6:
            pattern = luminance(resize(scene, 128).roll(chance.randrange(128), 0))[..., None] + 1e-9
            texture = (pattern / pattern.median()).clamp(0.2, 2) ** chance.uniform(0.1, 0.5)
        shapes.append(
            Shape(
                box=chance.random() < 0.55,
                position=(x * distance, z * distance),
                radii=(
                    radius * chance.uniform(0.3, 1),
                    radius * chance.uniform(0.6, 2),
                    radius * chance.uniform(0.3, 1),
                ),
                colour=(colour[0], colour[1], colour[2]),
                yaw_degrees=chance.uniform(0, 90),
                gloss=chance.choice([0, 0, 0.04]),
                texture=texture,
            )
        )
    return shapes


def _develop(view: Tensor, chance: random.Random) -> Image.Image:
    sparse = view[::4, ::4]
    if chance.random() < 0.5:  # exposed for the highlights, with a plain curve
        linear = view * gain_to(sparse, 99, chance.uniform(0.55, 1.1))
        display = linear_to_srgb(linear) if chance.random() < 0.4 else linear ** (1 / chance.uniform(2.2, 2.5))
    else:  # exposed for the middle, with a camera's shoulder, contrast and saturation
        linear = view * math.sqrt(gain_to(sparse, 50, chance.uniform(0.08, 0.4)) * gain_to(sparse, 85, 0.6))
        display = linear_to_srgb(linear * (1 + linear / chance.uniform(1.2, 16)) / (1 + linear))
        display = torch.lerp(display, display.square() * (3 - 2 * display), chance.uniform(0, 0.6))
        display = torch.lerp(luminance(display)[..., None], display, chance.uniform(0.9, 1.25))
    photo = to_image(to_bytes(display))
    if chance.random() < 0.3:
        photo.save(buffer := io.BytesIO(), "JPEG", quality=chance.randint(60, 95))
        photo = Image.open(buffer).convert("RGB")
    return photo
