"""What every exporter is given: levelled light and a camera, in the target's own axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from chromeball.files.marks import BLANK_MARK
from chromeball.light.camera import Camera
from chromeball.light.frame import directions
from chromeball.light.harmonics import CONSTANTS, POLYNOMIALS, basis
from chromeball.light.lights import Light, tangents
from chromeball.probe.lighting import Lighting
from chromeball.probe.track import NO_TRANSLATION, Track

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Frame:
    """A program's axes, as where our right, up and forward point in it, and how it wraps a lat-long map."""

    right: str
    up: str
    forward: str
    map_roll: float
    """How far our map is rolled to the right for it, as a share of the width."""
    map_formula: str

    @property
    def axes(self) -> Tensor:
        """The 3x3 matrix from our frame to this one."""
        return torch.stack([_axis(self.right), _axis(self.up), -_axis(self.forward)], 1)


def _axis(name: str) -> Tensor:
    """`-Y` as (0, -1, 0)."""
    unit = torch.eye(3)["XYZ".index(name[1])]
    return -unit if name[0] == "-" else unit


@dataclass(frozen=True)
class ExportScene:
    lighting: Lighting
    camera: Camera
    frame: Frame
    size: tuple[int, int]
    """The picture's width and height in pixels."""
    map_name: str
    """Like every name here, a file beside the export. It holds only letters, digits, `_`, `.` and `-`."""
    map_width: int
    """In texels. `lighting` may hold a map of another size, which is then resampled."""
    cube_names: dict[str, str]
    backdrop_name: str | None
    transparent_film: bool
    ground_albedo: Tensor
    track: Track | None = None
    """Only for a target that animates its camera."""

    @property
    def white(self) -> float:
        """The radiance that is white in the photo: 1, unless the light keeps the units of a linear file."""
        return self.lighting.ambient.white_in()

    @property
    def fovs_degrees(self) -> tuple[float, float]:
        """Horizontal and vertical."""
        across, down = (math.degrees(2 * math.atan(half)) for half in self.camera.half_extent)
        return across, down

    @property
    def camera_pose(self) -> Tensor:
        """The 4x4 matrix to the world from a camera that looks along its -Z with +Y up."""
        return self._pose(self.camera.to_level(), self.camera.height_metres)

    def animation(self) -> Iterator[tuple[float, Tensor, float]]:
        """For each frame of the track: its number, the camera's pose, and the exposure in stops."""
        if track := self.track:
            poses = (self._pose(each, self.camera.height_metres) for each in self.camera.to_level() @ track.rotations)
            frames = [round(number, 3) for number in track.frame_numbers.tolist()]
            yield from zip(frames, poses, track.exposure_stops.tolist(), strict=True)

    def light_pose(self, light: Light) -> Tensor:
        """The same for a light that shines along its -Z."""
        towards = torch.tensor(light.direction)
        return self._pose(torch.cat([tangents(towards), towards[None]]).T, 0.0)

    def manifest(self) -> dict[str, Any]:
        """All of it as JSON values."""
        frame, record = self.frame, self.lighting.ambient.record
        return {
            "format": "chromeball-lighting",
            "version": FORMAT_VERSION,
            "seal": BLANK_MARK,
            "source": {"name": record.source, "method": record.method, "confidence": record.confidence},
            "frame": {
                "handedness": "right" if frame.axes.det() > 0 else "left",
                "right": frame.right,
                "up": frame.up,
                "forward": frame.forward,
                "horizon": "level; the origin is on the ground below the camera, which heads forward",
                "directions": "towards the light",
                "map": f"lat-long, top row up, u = 0.5 + {frame.map_formula} / (2 pi)",
            },
            "units": {
                "colour": "linear Rec. 709 RGB",
                "radiance": f"relative: {self.white:.7g} is white in the photo",
                "white": numbers(self.white),
                "irradiance": "radiance x steradians, facing the light; a white matte surface shows irradiance / pi",
                "length": "metres",
                "sh": "radiance, windowed; sh goes with lights, and sh_total stands alone",
                "sh_basis": [f"{scale} * ({term})" for scale, term in zip(CONSTANTS, POLYNOMIALS, strict=True)],
            },
            "lights": [self._light(light) for light in self.lighting.lights],
            "ambient_map": self.map_name,
            **({"ambient_cube": self.cube_names} if self.cube_names else {}),
            "sh": self._harmonics(torch.from_numpy(self.lighting.sh)),
            "sh_total": self._harmonics(torch.from_numpy(self.lighting.sh_total)),
            "camera": self._camera(),
            **({"track": self._track(self.track)} if self.track else {}),
        }

    def _track(self, track: Track) -> dict[str, Any]:
        frames = zip(self.animation(), track.seconds.tolist(), track.is_tracked.tolist(), strict=True)
        return {
            "fps": track.fps,
            "rotation": "3x3, by rows, to the world from a camera that looks along its -Z with +Y up",
            "exposure_stops": "the frame shows the light times 2 to this power",
            "translation": NO_TRANSLATION,
            "frames": [
                {
                    "frame": number,
                    "time": round(seconds, 6),
                    "rotation": numbers(pose[:3, :3]),
                    "exposure_stops": numbers(stops),
                    "tracked": is_tracked,
                }
                for (number, pose, stops), seconds, is_tracked in frames
            ],
        }

    def _light(self, light: Light) -> dict[str, Any]:
        return {
            "direction": numbers(self.frame.axes @ torch.tensor(light.direction)),
            "irradiance": numbers(light.irradiance),
            "colour": numbers(light.colour),
            "strength": numbers(light.strength),
            "angular_diameter_degrees": numbers(light.angular_diameter_degrees),
        }

    def _camera(self) -> dict[str, Any]:
        camera, pose = self.camera, self.camera_pose[:3]
        values = {
            "fov_degrees": camera.fov_degrees,
            "horizontal_fov_degrees": self.fovs_degrees[0],
            "vertical_fov_degrees": self.fovs_degrees[1],
            "aspect": camera.aspect,
            "pitch_degrees": camera.pitch_degrees,
            "roll_degrees": camera.roll_degrees,
            "height_metres": camera.height_metres,
            "position": pose[:, 3],
            "forward": -pose[:, 2],
            "up": pose[:, 1],
        }
        return {name: numbers(value) for name, value in values.items()}

    def _harmonics(self, coefficients: Tensor) -> list[list[float]]:
        """In the target's axes: those that give the same radiance along each of a few rays."""
        rays = directions(4).view(-1, 3).double()
        radiance = basis(rays) @ coefficients.double()
        target_basis = basis(rays @ self.frame.axes.T.double())
        return numbers(torch.linalg.lstsq(target_basis, radiance).solution)

    def _pose(self, rotation: Tensor, height: float) -> Tensor:
        pose = torch.eye(4)
        pose[:3, :3] = self.frame.axes @ rotation
        pose[:3, 3] = self.frame.axes[:, 1] * height
        return pose


def numbers(values: Any) -> Any:
    """A number, or nested numbers, as floats and lists with the seven digits that mean something."""
    values = values.tolist() if isinstance(values, Tensor) else values
    if isinstance(values, list | tuple):
        return [numbers(value) for value in values]
    return float(f"{values:.7g}") + 0.0  # which turns -0.0 into 0.0
