"""A probe from pictures of a chrome ball: a real one, or one that DiffusionLight painted."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.estimators.ball_files import named_exposure, painting_run, scene_names, several_scenes
from chromeball.estimators.bracket import bracket_evidence
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.estimators.settings import CENTRE, Settings, check_exposures, check_fov, check_width
from chromeball.estimators.two_sides import SecondSide, find_second_side, merge_sides
from chromeball.files.inputs import PhotoSource
from chromeball.files.photos import Photo, check_not_panorama, read_photo
from chromeball.files.pictures import to_tensor
from chromeball.finish.evidence import Evidence
from chromeball.finish.finish import finish as finish_map
from chromeball.finish.framing import for_whole_file
from chromeball.light.ball import BallView
from chromeball.light.camera import DEFAULT_FOV_DEGREES, Camera
from chromeball.models.devices import choose_device
from chromeball.parallel.prefetch import prefetch_map
from chromeball.probe.probe import Probe
from chromeball.probe.record import LINEAR_PHOTO, Record
from chromeball.progress import log

_LARGEST = 2048
_PAINTED_DIAMETER = 0.25
"""Of the paper's ball, as a share of the photo's longer side."""
_READERS = 3
"""Threads that decode the balls."""


def unwrap(
    balls: Sequence[PhotoSource],
    ev: Sequence[float] | None = None,
    *,
    photo: PhotoSource | None = None,
    fov: float | None = None,
    ball_degrees: float | None = None,
    width: int = 512,
    finish: bool = True,
    device: str | None = None,
    models: str | Path | None = None,
) -> Probe:
    """Makes a probe from pictures of a chrome ball, real or painted, at several exposures.

    Pictures of a real ball from two sides, about 90 degrees apart, are told apart and merged in the first
    one's frame. Each side may be a bracket, and two single pictures need no `ev`.

    Balls from `--keep-balls` know their own size and position. With their photo, `instant` guides them as
    it did when they were painted.

    Parameters
    ----------
    balls
        Square pictures, cropped to the ball.
    ev
        Each ball's exposure in stops. By default it is read from names such as `NAME_ev-2.5.png`.
    photo
        The scene around the ball. It fills the view direction and sets the exposure.
    fov
        The field of view in degrees across the photo's longer side.
    ball_degrees
        The ball's diameter in degrees, as the camera saw it. By default it spans a quarter of the photo's
        longer side, as a painted ball does. With neither a `photo` nor a `fov`, it is zero.
    width
        The width of the map in texels.
    finish
        Restore the sun and allow for perspective. Without this, the map is DiffusionLight's.
    device
        The device that runs `instant`: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.

    Returns
    -------
    Probe
        The light that the balls reflect.
    """
    require(balls, "there are no balls to unwrap")
    if ev is not None:
        require(len(ev) == len(balls), f"{len(balls)} balls need {len(balls)} exposures, but --ev gives {len(ev)}")
    check_width(width)
    check_fov(fov)
    require(0 <= (ball_degrees or 0) < 120, f"--ball-degrees must be from 0 to 120, not {ball_degrees}")
    paths = [Path(ball) if isinstance(ball, str | os.PathLike) else None for ball in balls]
    pictures = list(prefetch_map(partial(read_photo, longest=_LARGEST, trim=False), balls, _READERS))
    for path, picture in zip(paths, pictures, strict=True):
        _check_ball(path or "a ball", picture)
    run = painting_run(paths)

    scene = None if photo is None else _read_scene(photo, run.get("canvas", max(width, 512)), fov)
    seen = scene.visible_camera() if scene else Camera(fov or DEFAULT_FOV_DEGREES)
    guide = _guide(scene, device, models) if scene and run and finish else None
    if guide:
        seen = guide.camera
    if ball_degrees is not None:
        view = BallView(ball_degrees / 2)
    elif scene or fov or run:
        view = _painted_view(seen, run, scene)
    else:
        view = BallView()

    stack = _stacked(pictures)
    second = None if run else find_second_side(stack, view)
    ev = _exposures(ev, paths, second)
    require(second or len(scene_names(paths)) <= 1, several_scenes(paths))
    first = [index for index in range(len(balls)) if not (second and index in second.balls)]
    sides, ceilings = [], []
    for side in [first, second.balls] if second else [first]:
        stops = [ev[index] for index in side]
        bracket = stack[side] if second else stack
        _check_bracket_fits([paths[index] for index in side], [pictures[index] for index in side], bracket, stops)
        sides.append(bracket_evidence(bracket, stops, view, seen, width // 2, finish))
        ceilings.append(2 ** -min(stops) if finish else 2 ** (max(stops) - min(stops)))
    evidence = merge_sides(sides, ceilings, second.rotation) if second else sides[0]

    white = scene.scale if scene else 1.0
    light = finish_map(replace(evidence, guide=guide), scene if finish else None, width // 2)
    light, camera = for_whole_file(light, seen, scene) if scene else (light, seen)
    ambient, key = light.times(white)

    settings = {"ev": list(ev), "ball_degrees": 2 * view.radius_degrees * finish, "width": width, "finish": finish}
    if scene and scene.has_own_units:
        settings[LINEAR_PHOTO] = True
    brightest = pictures[max(first, key=ev.__getitem__)]
    source = scene or brightest
    sources: tuple[dict[str, Any], ...] = ()
    if second:
        log.info("the balls were photographed from two sides, %.0f degrees apart, and are merged", second.degrees)
        other = pictures[second.balls[0]]
        sources = ({"kind": "ball", "name": other.name, "sha256": other.sha256, "degrees": round(second.degrees, 1)},)
    record = Record(source.name, source.sha256, "unwrap", None, settings, sources=sources)
    return Probe.from_parts(ambient, key, camera, record, white=white, in_place=True)


def _read_scene(source: PhotoSource, longest: int, fov: float | None) -> Photo:
    scene = read_photo(source, longest)
    if fov is not None:
        return replace(scene, fov_degrees=float(fov))
    check_not_panorama(scene)
    return scene


def _guide(scene: Photo, device: str | None, models: str | Path | None) -> Evidence:
    """What `instant` told the finish step when the balls were painted."""
    settings = Settings(method="instant", models=Path(models) if models else None)
    (evidence,) = InstantEngine(settings, choose_device(device)).predict([scene], [CENTRE])
    return evidence


def _painted_view(camera: Camera, run: dict[str, Any], scene: Photo | None) -> BallView:
    """Of the ball that this run painted, or without one, of the paper's."""
    diameter = run["ball_size"] / run["canvas"] if run else _PAINTED_DIAMETER
    position = run["position"] if run else CENTRE
    return BallView.in_picture(camera, diameter, scene.visible_position(position) if scene else position)


def _stacked(pictures: Sequence[Photo]) -> Tensor:
    """`(balls, size, size, 3)` display values."""
    size = min(pictures[0].image.size)
    levels = [to_tensor(picture.image.resize((size, size))) for picture in pictures]
    return torch.stack(levels).float().div_(255)


def _exposures(given: Sequence[float] | None, paths: Sequence[Path | None], second: SecondSide | None) -> list[float]:
    """As given, or by the balls' names. One picture from each side needs none."""
    if given is not None:
        return [float(stops) for stops in given]
    if second and len(paths) == 2 and not scene_names(paths):
        return [0.0, 0.0]
    return [named_exposure(path) for path in paths]


def _check_ball(name: object, picture: Photo) -> None:
    width, height = picture.size or picture.image.size
    is_ordinary = picture.hdr is None or picture.has_gain_map
    require(is_ordinary, f"{name}: is already HDR; unwrap takes ordinary pictures, one an exposure")
    require(abs(picture.aspect - 1) < 0.01, f"{name}: is {width}x{height}; crop it to the square around the ball")


def _check_bracket_fits(
    paths: Sequence[Path | None], pictures: Sequence[Photo], balls: Tensor, ev: list[float]
) -> None:
    check_exposures(ev)
    sizes = ["{}x{}".format(*(picture.size or picture.image.size)) for picture in pictures]
    for path, size in zip(paths, sizes, strict=True):
        require(size == sizes[0], f"{path or 'a ball'}: is {size}, but the first ball is {sizes[0]}")
    if balls[ev.index(min(ev))].mean() > balls[ev.index(max(ev))].mean():
        log.warning(
            "the ball at EV %g is brighter than the one at EV %g; are they in the order of --ev?", min(ev), max(ev)
        )
