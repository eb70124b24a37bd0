"""Places photos of one place against one another: by their poses, else by overlap, else by their compasses."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from chromeball.errors import ChromeballError, require, require_extra
from chromeball.estimators.survey import MOST_VIEWS, Survey, spread
from chromeball.files.exif import Tags, compass_heading, exposure_stops
from chromeball.files.formats import read_picture
from chromeball.files.inputs import PhotoSource, file_name, label, resolved
from chromeball.files.photos import Photo, as_photo
from chromeball.files.poses import Pose, find_poses, poses_of, read_poses
from chromeball.finish.aligning import align_exposures
from chromeball.finish.posed import PosedView
from chromeball.light.camera import scaled_fov
from chromeball.light.rotation import yaw
from chromeball.progress import log, track

MOST_UNPOSED = 100
"""Matching takes time by the square of their number."""
_MATCHED_SIDE = 800


class Surveyed(NamedTuple):
    views: list[PosedView]
    first: PhotoSource
    sources: tuple[dict[str, Any], ...]
    """For the probe's record: the other photos, and how the probe lies among the poses."""


@dataclass
class _Member:
    source: PhotoSource
    name: str
    photo: Photo
    picture: np.ndarray
    """Whole, and large enough to match."""
    tags: Tags
    rotation: Tensor
    """From its camera's frame to its group's."""
    group: int
    placed_by: str = "overlap"


Reader = Callable[[PhotoSource], Photo]
_POSED = -1
"""The group whose frame is the poses' world."""


def survey_photos(sources: Sequence[PhotoSource], poses: Path | None, read: Reader, survey: Survey) -> Surveyed:
    """A photo that cannot be read or placed is named in a warning, and left out."""
    require(sources, "give the photos to take together")
    poses = poses and find_poses(poses)
    known = _match_poses(sources, poses) if poses else [None] * len(sources)
    members = _read_members(_worth_reading(sources, known), read)
    if len({member.group for member in members}) > 1:
        _join_by_overlap(members, survey)
        _join_by_compass(members, survey)

    sizes = Counter(member.group for member in members)
    main = _POSED if _POSED in sizes else sizes.most_common(1)[0][0]
    for member in members:
        if member.group != main:
            ways = "is not among the poses, " if poses else ""
            log.warning(
                "%s: is left out: it %soverlaps none of the others, and no compass places it", member.name, ways
            )
    members = [member for member in members if member.group == main]
    members = [members[index] for index in spread(torch.stack([each.rotation for each in members]), MOST_VIEWS)]

    views = survey.views([each.photo for each in members], torch.stack([each.rotation for each in members]))
    used = [next(member for member in members if member.photo is view.photo) for view in views]
    views = align_exposures(views, [_exif_stops(member) for member in used])
    described = [_described(member, view, used[0]) for member, view in zip(used[1:], views[1:], strict=True)]
    if poses and main == _POSED:
        described.append({"kind": "poses", "name": poses.name, "probe_to_world": _rounded(used[0].rotation)})
    return Surveyed(views, used[0].source, tuple(described))


def _match_poses(sources: Sequence[PhotoSource], path: Path) -> list[Pose | None]:
    poses = read_poses(path)
    known = poses_of([Path(label(source)) if file_name(source) else None for source in sources], poses)
    require(any(known), f"{path}: has none of these photos; it names them like {poses[0].name!r}")
    return known


def _worth_reading(
    sources: Sequence[PhotoSource], known: Sequence[Pose | None]
) -> list[tuple[int, PhotoSource, Pose | None]]:
    """Of hundreds of posed photos, a few dozen show every direction that the rest do."""
    posed = [(index, pose.to_world) for index, pose in enumerate(known) if pose]
    unposed = len(sources) - len(posed)
    require(unposed <= MOST_UNPOSED, f"--together places at most {MOST_UNPOSED} photos without poses, not {unposed}")
    chosen = spread(torch.stack([rotation for _, rotation in posed]), MOST_VIEWS) if posed else []
    wanted = {posed[index][0] for index in chosen}
    return [(index, sources[index], pose) for index, pose in enumerate(known) if index in wanted or not pose]


def _read_members(wanted: Sequence[tuple[int, PhotoSource, Pose | None]], read: Reader) -> list[_Member]:
    members, errors = list[_Member](), list[ChromeballError]()
    for index, source, pose in track(wanted, "photos"):
        try:
            photo = read(source)
            with resolved(source) as opened:
                picture = read_picture(opened, _MATCHED_SIDE)
                whole = np.asarray(as_photo(picture, opened, _MATCHED_SIDE, None).image)
        except ChromeballError as error:
            errors.append(error)
            continue
        name = label(source, f"photo {index + 1}")
        member = _Member(source, name, photo, whole, picture.tags, torch.eye(3), len(members))
        if pose and pose.aspect and (pose.aspect - 1) * (photo.aspect - 1) < -0.01:
            log.warning("%s: its pose is of the picture on its side, and is not used", member.name)
        elif pose:
            member.photo = replace(photo, fov_degrees=_posed_fov(pose, photo))
            member.rotation, member.group, member.placed_by = pose.to_world, _POSED, "poses"
        members.append(member)
    if not members:
        raise errors[0]
    for failure in errors:
        log.warning("%s; it is left out", failure)
    return members


def _posed_fov(pose: Pose, photo: Photo) -> float | None:
    across = pose.horizontal_fov_degrees
    fov = pose.fov_degrees or (across and scaled_fov(across, max(1 / photo.aspect, 1)))
    return round(fov, 3) if fov and 1 <= fov <= 170 else photo.fov_degrees


def _join_by_overlap(members: Sequence[_Member], survey: Survey) -> None:
    require_extra("placing photos by their overlap", "clips", "cv2", alternative="give --poses for them all")
    from chromeball.tracking import overlap

    links = overlap.find_links([member.picture for member in members])
    known = [member.photo.fov_degrees for member in members]
    linked = {index for link in links for index in link[:2]}
    unknown = [members[index].photo for index in sorted(linked) if not known[index]]
    fov = (overlap.shared_fov(links, known) or survey.guess_fov(unknown)) if unknown else 0.0
    placed = overlap.place(links, [each or fov for each in known], list(map(bool, known)))

    for index in linked:
        members[index].photo = replace(members[index].photo, fov_degrees=round(placed[index].fov_degrees, 3))
    for root in {each.group for each in placed}:
        tree = [(members[index], each) for index, each in enumerate(placed) if each.group == root]
        anchor, place = next(((member, each) for member, each in tree if member.group == _POSED), tree[0])
        to_group = anchor.rotation @ torch.from_numpy(place.rotation.T).float()
        for member, each in tree:
            if member.group != _POSED:
                member.rotation, member.group = to_group @ torch.from_numpy(each.rotation).float(), anchor.group


def _join_by_compass(members: Sequence[_Member], survey: Survey) -> None:
    """Each group's first photo with a heading ties it to north. Its tilt is estimated."""
    headed = {each.group: each for each in reversed(members) if compass_heading(each.tags) is not None}
    if len(headed) < 2:
        return
    cameras = survey.cameras([member.photo for member in headed.values()])
    to_north = {
        group: yaw(compass_heading(member.tags) or 0.0) @ camera.to_level() @ member.rotation.T
        for (group, member), camera in zip(headed.items(), cameras, strict=True)
    }
    main = min(headed)
    for member in members:
        if member.group in headed and member.group != main:
            member.rotation = to_north[main].T @ to_north[member.group] @ member.rotation
            member.group, member.placed_by = main, "compass"


def _exif_stops(member: _Member) -> float | None:
    """Of the photo's white. A RAW is brightened until its sensor's limit lies at its `ceiling`."""
    photo, stops = member.photo, exposure_stops(member.tags)
    is_raw = photo.hdr is not None and not photo.has_gain_map
    if stops is None or photo.has_own_units:
        return None
    return stops + math.log2(photo.ceiling) if is_raw else stops


def _described(member: _Member, view: PosedView, first: _Member) -> dict[str, Any]:
    return {
        "kind": "photo",
        "name": member.photo.name,
        "sha256": member.photo.sha256,
        "placed_by": member.placed_by,
        "rotation": _rounded(first.rotation.T @ member.rotation),
        "gain": _rounded(view.gain),
    }


def _rounded(values: Tensor) -> list[Any]:
    return values.double().round(decimals=6).add(0.0).tolist()
