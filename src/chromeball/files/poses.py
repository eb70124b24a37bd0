"""Cameras that another program has placed: a `transforms.json`, or a COLMAP model in text or binary."""

import json
import math
import os
import struct
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

import torch
from torch import Tensor

from chromeball.errors import ChromeballError, cause, require
from chromeball.files.walk import comparable_name

_PLACES = ("transforms.json", "transforms_train.json", "images.bin", "images.txt")
_FOLDERS = (".", "0", "sparse/0", "sparse", "colmap/sparse/0")
_COLMAP_PARAMETERS = (3, 4, 4, 5, 8, 8, 12, 5, 4, 5, 12, 16, 4, 5, 3, 4, 6)
"""How many each of its camera models has, by the model's number. The first of them is always a focal length."""
_POINT_BYTES = 24
_FROM_COLMAP = torch.diag(torch.tensor([1.0, -1.0, -1.0]))
"""Its cameras look along +Z with +Y down."""


class Pose(NamedTuple):
    name: str
    """The picture's path, as the file has it."""
    to_world: Tensor
    """The rotation from a camera that looks along -Z with +Y up."""
    fov_degrees: float | None = None
    """Across the longer side."""
    aspect: float | None = None
    horizontal_fov_degrees: float | None = None
    """What a file gives that does not know its pictures' size."""


def find_poses(path: Path) -> Path:
    """The file that lists the pictures, from any file or folder of a model."""
    require(os.path.exists(path), f"{path}: no such file or folder")  # noqa: PTH110 (it never raises)
    if not path.is_dir():
        return path.with_stem("images") if path.stem in ("cameras", "points3D") and path.suffix != ".json" else path
    for candidate in (path / folder / name for folder in _FOLDERS for name in _PLACES):
        if candidate.is_file():
            return candidate
    raise ChromeballError(f"{path}: holds no transforms.json, and no COLMAP model (images.txt or images.bin)")


def read_poses(path: Path) -> list[Pose]:
    """From the file that `find_poses` gives."""
    readers = {".json": _transforms, ".txt": _colmap_text, ".bin": _colmap_binary}
    require(path.suffix.lower() in readers, f"{path}: poses come as a transforms.json, or as a COLMAP model's folder")
    try:
        poses = list(readers[path.suffix.lower()](path))
    except OSError as error:
        raise ChromeballError(f"{error.filename or path}: cannot be read: {cause(error)}") from error
    except KeyError as error:
        raise ChromeballError(f"{path}: is damaged, or no file of poses (it lacks {error})") from error
    except (ValueError, TypeError, IndexError, ArithmeticError, RuntimeError, struct.error) as error:
        raise ChromeballError(f"{path}: is damaged, or no file of poses ({cause(error)})") from error
    require(poses, f"{path}: lists no cameras")
    return poses


def poses_of(photos: Sequence[Path | None], poses: Sequence[Pose]) -> list[Pose | None]:
    """For each photo, the one pose whose path ends most like its own. Case and, if need be, suffixes do not count."""
    by_stem: dict[str, list[tuple[Pose, tuple[str, ...]]]] = {}
    for pose in poses:
        path = PurePosixPath(comparable_name(pose.name.replace("\\", "/")))
        for stem in {path.stem, path.name}:
            by_stem.setdefault(stem, []).append((pose, path.parts[::-1]))

    def best(photo: Path) -> Pose | None:
        ours = tuple(comparable_name(part) for part in photo.absolute().parts[::-1])
        candidates = by_stem.get(comparable_name(photo.stem), [])
        scores = [_likeness(ours, parts) for _, parts in candidates]
        return candidates[scores.index(max(scores))][0] if scores and scores.count(max(scores)) == 1 else None

    return [best(photo) if photo else None for photo in photos]


def _likeness(ours: Sequence[str], theirs: Sequence[str]) -> tuple[int, bool]:
    """Of two paths, each from its name upwards: how many folders they share, and whether also the whole name."""
    folders = zip(ours[1:], theirs[1:], strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], folders))), ours[0] == theirs[0]


def _transforms(path: Path) -> Iterator[Pose]:
    """As NeRF, Instant NGP and Nerfstudio write it. A frame's own intrinsics come before the shared ones."""
    document = json.loads(path.read_bytes())
    for frame in document["frames"]:
        values: dict[str, Any] = document | frame
        to_world = _as_rotation(torch.tensor(frame["transform_matrix"], dtype=torch.float64)[:3, :3])
        if to_world is None:
            continue
        name, width, height = str(frame["file_path"]), values.get("w"), values.get("h")
        if width and height and values.get("fl_x"):
            yield Pose(name, to_world, _fov(max(width, height), values["fl_x"]), width / height)
        else:
            across = values.get("camera_angle_x")
            yield Pose(name, to_world, horizontal_fov_degrees=math.degrees(across) if across else None)


def _colmap_text(path: Path) -> Iterator[Pose]:
    lenses = {}
    for line in filter(None, _uncommented(path.with_stem("cameras"))):
        camera, _, width, height, focal, *_ = line.split()
        lenses[int(camera)] = int(width), int(height), float(focal)
    lines = _uncommented(path)
    for line in filter(None, lines):
        _, *numbers, camera, name = line.split(maxsplit=9)
        yield from _colmap_pose(name, list(map(float, numbers[:4])), *lenses[int(camera)])
        next(lines, None)  # its points, which may be none


def _colmap_binary(path: Path) -> Iterator[Pose]:
    lenses = {}
    with path.with_stem("cameras").open("rb") as file:
        for _ in range(*_unpack(file, "<Q")):
            camera, model, width, height = _unpack(file, "<IiQQ")
            focal, *_ = _unpack(file, f"<{_COLMAP_PARAMETERS[model]}d")
            lenses[camera] = width, height, focal
    with path.open("rb") as file:
        for _ in range(*_unpack(file, "<Q")):
            _, *numbers, camera = _unpack(file, "<I7dI")
            name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0"))
            file.seek(_POINT_BYTES * _unpack(file, "<Q")[0], os.SEEK_CUR)
            yield from _colmap_pose(os.fsdecode(name), numbers[:4], *lenses[camera])


def _colmap_pose(name: str, quaternion: Sequence[float], width: int, height: int, focal: float) -> Iterator[Pose]:
    """Its quaternion, scalar first, turns the world into the camera's frame."""
    w, x, y, z = torch.tensor(quaternion, dtype=torch.float64).div(math.hypot(*quaternion)).tolist()
    cross = torch.tensor([[0, -z, y], [z, 0, -x], [-y, x, 0]], dtype=torch.float64)
    to_world = _as_rotation((torch.eye(3) + 2 * w * cross + 2 * cross @ cross).T)
    if to_world is not None:
        yield Pose(name, to_world @ _FROM_COLMAP, _fov(max(width, height), focal), width / height)


def _as_rotation(matrix: Tensor) -> Tensor | None:
    """Without any scale. None if it is no rotation, as where a program lost the camera."""
    if not matrix.isfinite().all() or matrix.det() <= 0:
        return None
    left, scales, right = torch.linalg.svd(matrix)
    return (left @ right).float() if scales[2] > 0.9 * scales[0] else None


def _fov(side: float, focal: float) -> float:
    return math.degrees(2 * math.atan(side / 2 / focal))


def _uncommented(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from (line.strip() for line in file if not line.startswith("#"))


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))
