"""Clips with a known motion and exposure, as a camera with automatic exposure would record them."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from chromeball.evaluation.protocols import metered_gain
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import linear_to_srgb, to_bytes
from chromeball.light.frame import lookup_in
from chromeball.light.rotation import yaw


def orientation(heading_degrees: float, pitch_degrees: float = 0.0, roll_degrees: float = 0.0) -> Tensor:
    """From a camera's frame to the world's."""
    return yaw(heading_degrees) @ Camera(pitch_degrees=pitch_degrees, roll_degrees=roll_degrees).to_level()


def hand_held(start_degrees: float, turn_degrees: float, pitch_degrees: float, frames: int) -> Tensor:
    """The orientations of a pan that eases in and out, with a degree of wobble."""
    shares = [index / (frames - 1) for index in range(frames)]
    return torch.stack(
        [
            orientation(
                start_degrees + turn_degrees * (share - 0.5 * math.sin(2 * math.pi * share) / (2 * math.pi)),
                pitch_degrees + math.sin(9 * share),
                0.7 * math.sin(13 * share),
            )
            for share in shares
        ]
    )


def views_of(panorama: Tensor, orientations: Tensor, fov_degrees: float, size: tuple[int, int]) -> Iterator[Tensor]:
    """In linear light."""
    along = lookup_in(panorama)
    rays = Camera(fov_degrees, size[0] / size[1]).rays(pixel_centres(size[1], size[0]))
    return (along(rays @ each.T) for each in orientations)


class AutoExposure:
    """Each frame, it closes a share of the gap to the metered exposure."""

    def __init__(self, speed: float = 0.15) -> None:
        self.speed = speed
        self.stops: list[float] = []

    def __call__(self, linear: Tensor) -> np.ndarray:
        wanted = math.log2(metered_gain(linear[::4, ::4]))
        self.stops.append(self.stops[-1] + self.speed * (wanted - self.stops[-1]) if self.stops else wanted)
        return to_bytes(linear_to_srgb(linear * 2 ** self.stops[-1])).numpy()


def write_clip(
    path: Path,
    frames: Iterable[np.ndarray],
    codec: str = "libx264",
    layout: str = "yuv420p",
    options: dict[str, str] | None = None,
    milliseconds: list[int] | None = None,
    rotation_degrees: int = 0,
) -> Path:
    """At 30 frames a second, or at the times given. A player turns it anticlockwise by `rotation_degrees`."""
    frames = iter(frames)
    first = next(frames)
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, 30, {"preset": "veryfast", "crf": "23"} if options is None else options)
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], layout
        tick = stream.codec_context.time_base = Fraction(1, 1000 if milliseconds else 30)
        if rotation_degrees:
            stream.set_display_rotation(rotation_degrees)
        for index, levels in enumerate(chain([first], frames)):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(levels), "rgb24" if levels.itemsize == 1 else "rgb48le"
            )
            frame.pts, frame.time_base = milliseconds[index] if milliseconds else index, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
