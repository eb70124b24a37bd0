"""A probe from pictures of a chrome ball: a real one, or one that DiffusionLight painted."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from chromeball.errors import require
from chromeball.estimators.bracket import bracket_evidence
from chromeball.estimators.instant.engine import InstantEngine
from chromeball.estimators.settings import CENTRE, Settings, check_exposures, check_fov, check_width
from chromeball.estimators.two_sides import find_second_side, merge_sides
from chromeball.files.inputs import PhotoSource
from chromeball.files.outputs import read_recipe
from chromeball.files.photos import Photo, check_not_panorama, read_photo
from chromeball.files.pictures import PICTURE_SUFFIXES, to_tensor
from chromeball.finish.finish import finish as finish_map
from chromeball.finish.framing import for_whole_file
from chromeball.light.ball import BallView
from chromeball.light.camera import DEFAULT_FOV_DEGREES, Camera
from chromeball.models.devices import choose_device
from chromeball.parallel.prefetch import prefetch_map
from chromeball.probe.probe import Probe
from chromeball.probe.record import Record
from chromeball.progress import log

_LABELLED = re.compile(r"(?P<scene>.*)_ev(?P<ev>[-+]?\d+(?:\.\d+)?)", re.DOTALL)
_MEDIAN = re.compile(r"_ev[-\d.]+_median\d+$")
_LARGEST = 2048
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
    paths = [Path(ball) if isinstance(ball, str | os.PathLike) else None for ball in balls]
    pictures = list(prefetch_map(partial(read_photo, longest=_LARGEST, trim=False), balls, _READERS))
    if ev is not None:
        require(len(ev) == len(balls), f"{len(balls)} balls need {len(balls)} exposures, but --ev gives {len(ev)}")
    check_width(width)
    check_fov(fov)
    require(0 <= (ball_degrees or 0) < 120, f"--ball-degrees must be from 0 to 120, not {ball_degrees}")
    for path, picture in zip(paths, pictures, strict=True):
        _check_ball(path or "a ball", picture)

    run = _run(paths)
    scene = None if photo is None else read_photo(photo, run.get("canvas", max(width, 512)))
    if scene and fov is None:
        check_not_panorama(scene)
    if scene and fov is not None:
        scene = replace(scene, fov_degrees=float(fov))
    seen = scene.visible_camera() if scene else Camera(fov or DEFAULT_FOV_DEGREES)
    guide = None
    if scene and run and finish:
        instant = Settings(method="instant", models=Path(models) if models else None)
        (guide,) = InstantEngine(instant, choose_device(device)).predict([scene], [CENTRE])
        seen = guide.camera
    diameter, position = (run["ball_size"] / run["canvas"], run["position"]) if run else (0.25, CENTRE)
    position = scene.visible_position(position) if scene else position
    painted = BallView.in_picture(seen, diameter, position) if scene or fov or run else BallView()
    view = painted if ball_degrees is None else BallView(ball_degrees / 2)
    size = min(pictures[0].image.size)
    stack = torch.stack([to_tensor(picture.image.resize((size, size))) for picture in pictures]).float().div_(255)
    second = None if run else find_second_side(stack, view)
    if ev is None:
        is_bare_pair = second and len(balls) == 2 and not any(path and _LABELLED.fullmatch(path.stem) for path in paths)
        ev = [0.0, 0.0] if is_bare_pair else [_named_exposure(path) for path in paths]
    ev = [float(stops) for stops in ev]

    first = [index for index in range(len(balls)) if not (second and index in second.balls)]
    require(second or len(_scene_names(paths)) <= 1, _several_scenes(paths))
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
    brightest = pictures[max(first, key=ev.__getitem__)]
    settings = {"ev": list(ev), "ball_degrees": 2 * view.radius_degrees * finish, "width": width, "finish": finish}
    source = scene or brightest
    sources: tuple[dict[str, Any], ...] = ()
    if second:
        log.info("the balls were photographed from two sides, %.0f degrees apart, and are merged", second.degrees)
        other = pictures[second.balls[0]]
        sources = ({"kind": "ball", "name": other.name, "sha256": other.sha256, "degrees": round(second.degrees, 1)},)
    record = Record(source.name, source.sha256, "unwrap", None, settings, sources=sources)
    return Probe.from_parts(ambient, key, camera, record, white=white, in_place=True)


def find_brackets(sources: Sequence[Path]) -> dict[str, list[Path]]:
    """Files as one bracket, or a folder's `SCENE_evN` pictures as a bracket for each scene; by the scene's name."""
    if not any(source.is_dir() for source in sources):
        sources = [source for source in sources if not _MEDIAN.search(source.stem)] or sources
        names = _scene_names(sources)
        require(len(names) <= 2, _several_scenes(sources))  # two may be the sides of one ball
        return {next(iter(names), sources[0].stem): list(sources)}
    require(len(sources) == 1, "give one folder, or the files of one bracket")
    brackets: dict[str, list[Path]] = {}
    for path in sorted(sources[0].iterdir()):
        if (
            path.suffix.lower() in PICTURE_SUFFIXES
            and (match := _LABELLED.fullmatch(path.stem))
            and path.name[0] != "."
        ):
            brackets.setdefault(match["scene"], []).append(path)
    require(brackets, f"{sources[0]}: holds no pictures named like NAME_ev-25.png or NAME_ev-2.5.png")
    return brackets


def check_bracket(name: str, paths: Sequence[Path], ev: Sequence[float] | None, others: Sequence[Path]) -> None:
    """Refuses a bracket that lacks an exposure: one of `ev`, of its own run, of the `others`, or of the paper's."""
    expected = {_named_exposure(path) for path in others}
    if listed := ev or _run(paths).get("ev"):
        expected = set(listed)
    elif expected < {0, -2.5, -5}:
        expected = {0, -2.5, -5}
    absent = sorted(expected - {_named_exposure(path) for path in paths}, reverse=True)
    require(
        not absent,
        f"{name}: the ball at EV {', '.join(f'{ev:g}' for ev in absent)} is missing; "
        "to do without, list the others with --ev",
    )


def may_be_two_sides(paths: Sequence[Path]) -> bool:
    """By their names: two with no exposure in them, or the brackets of two scenes."""
    names = _scene_names(paths)
    return len(names) == 2 or (not names and len(paths) == 2)


def _scene_names(paths: Sequence[Path | None]) -> list[str]:
    return list(dict.fromkeys(match["scene"] for path in paths if path and (match := _LABELLED.fullmatch(path.stem))))


def _several_scenes(paths: Sequence[Path | None]) -> str:
    return f"these are balls of several scenes ({', '.join(sorted(_scene_names(paths)))}); give their folder"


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


def _run(paths: Sequence[Path | None]) -> dict[str, Any]:
    """The settings that `--keep-balls` noted in these balls, if it wrote them."""
    runs = [((path and read_recipe(path)) or {}).get("run", {}) for path in paths]
    for path, run in zip(paths, runs, strict=True):
        require(
            not (run and runs[0]) or {**run, "ev": None} == {**runs[0], "ev": None},
            f"{path} and {paths[0]} were painted with different photos or settings; give the balls of one run",
        )
    return runs[0]


def _named_exposure(path: Path | None) -> float:
    """Ours are written out, as in `_ev-2.5`. The authors' are in tenths, of two digits, as in `_ev-25` and `_ev-00`."""
    match = _LABELLED.fullmatch(path.stem) if path else None
    require(match, f"{path or 'a ball'}: its name gives no exposure; give each ball's with --ev")
    assert path and match
    tenths = re.fullmatch(r"-\d\d", match["ev"]) and read_recipe(path) is None
    return float(match["ev"]) / (10 if tenths else 1) + 0
