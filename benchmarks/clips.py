"""What several views gain over one, and what a clip costs: the table in docs/results.md.

python -m benchmarks.clips pan PANORAMAS
python -m benchmarks.clips posed PANORAMAS
python -m benchmarks.clips walk [--scenes 8]
python -m benchmarks.clips cost PANORAMA [--minutes 10] [--height 1080]
"""

import json
import logging
import math
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import torch
from cyclopts import App
from PIL import Image
from torch import Tensor

from benchmarks.filming import AutoExposure, hand_held, orientation, views_of, write_clip
from chromeball import Estimator, Probe
from chromeball.evaluation.composite import errors, measure
from chromeball.evaluation.protocols import PROTOCOLS
from chromeball.files.hdr import read_hdr
from chromeball.files.walk import find_all
from chromeball.light.discs import add_light
from chromeball.light.frame import enlarge
from chromeball.light.lights import Light
from chromeball.light.measures import SUN_DEGREES
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.photos import clear_viewpoint, random_scene
from chromeball.synthetic.renderer import Renderer
from chromeball.tracking.geometry import degrees_of

app = App()
SHOWN = ("key_light_degrees", "sun_degrees", "brightness_stops")


class Scores:
    def __init__(self) -> None:
        self.values = defaultdict[str, list[float]](list)

    def add(self, case: str, values: dict[str, float]) -> None:
        for name, value in values.items():
            self.values[f"{case}: {name}"].append(value)
        print(f"  {case}:", ", ".join(f"{name} {value:.2f}" for name, value in values.items()), file=sys.stderr)

    def show(self) -> None:
        for name, values in self.values.items():
            known = torch.tensor([value for value in values if not math.isnan(value)] or [math.nan])
            print(f"{name:44} mean {known.mean():6.2f}  median {known.quantile(0.5):6.2f}  worst {known.max():6.2f}")


def light_errors(probe: Probe, to_world: Tensor, truth: Tensor) -> dict[str, float]:
    """`to_world` is the true rotation from the probe's camera to `truth`, which is in the probe's exposure."""
    found = errors(measure(probe.tensor, to_world), measure(truth))
    return {name: float(found[name]) for name in SHOWN}


def panoramas_in(sources: list[Path]) -> Iterator[tuple[str, Tensor]]:
    for source in sources:
        for path in find_all(source, (".exr", ".hdr")) if source.is_dir() else [source]:
            print(path.stem, file=sys.stderr)
            yield path.stem, read_hdr(path)


def track_errors(probe: Probe, orientations: Tensor, stops: list[float]) -> dict[str, float]:
    """At the clip's last frame."""
    assert probe.track
    turned = probe.track.rotations[0].T @ probe.track.rotations[-1]
    brightened = float(probe.track.exposure_stops[-1] - probe.track.exposure_stops[0])
    return {
        "rotation_degrees": degrees_of((turned.T @ orientations[0].T @ orientations[-1]).numpy()),
        "exposure_stops": abs(brightened - (stops[-1] - stops[0])),
        "share_untracked": 1 - float(probe.track.is_tracked.float().mean()),
    }


@app.command
def pan(panoramas: list[Path], *, head: Path | None = None) -> None:
    """120 degrees by hand in two seconds of H.264, through an unknown lens, against three of its frames alone."""
    estimator, scores = Estimator("instant", head=head), Scores()
    for name, panorama in panoramas_in(panoramas):
        rng, exposure = random.Random(name), AutoExposure()
        fov = rng.uniform(55, 75)
        orientations = hand_held(rng.uniform(0, 360), rng.choice([-120, 120]), rng.uniform(-15, 3), 60)
        frames = list(map(exposure, views_of(panorama, orientations, fov, (480, 270))))
        with TemporaryDirectory() as folder:
            probe = estimator(write_clip(Path(folder, "pan.mp4"), frames))
        first = int(probe.track.is_tracked.float().argmax())
        scores.add("clip", light_errors(probe, orientations[first], panorama * 2 ** exposure.stops[first]))
        scores.add("clip", track_errors(probe, orientations, exposure.stops))
        for index in (0, 30, 59):
            truth = panorama * 2 ** exposure.stops[index]
            scores.add("one frame", light_errors(estimator(frames[index]), orientations[index], truth))
    scores.show()


@app.command
def posed(panoramas: list[Path], *, head: Path | None = None) -> None:
    """The composite protocol's four views, which do not overlap and have no EXIF, against each of them alone."""
    estimator, scores, protocol = Estimator("instant", head=head), Scores(), PROTOCOLS["composite"]
    for name, panorama in panoramas_in(panoramas):
        yaws = protocol.yaws(name, 4)
        cameras = [protocol.camera(name, yaw) for yaw in yaws]
        truths = [protocol.truth(panorama, yaw, camera) for yaw, camera in zip(yaws, cameras, strict=True)]
        with TemporaryDirectory() as folder:
            paths, frames = [Path(folder, f"{yaw}.jpg") for yaw in yaws], []
            for path, yaw, camera in zip(paths, yaws, cameras, strict=True):
                protocol.photo(panorama, yaw, camera).save(path, quality=90)
                pose = torch.block_diag(orientation(yaw, camera.pitch_degrees), torch.ones(1)).tolist()
                lens = {"camera_angle_x": math.radians(camera.fov_degrees)}
                frames.append({"file_path": path.name, "transform_matrix": pose, **lens})
            Path(folder, "transforms.json").write_text(json.dumps({"frames": frames}))
            scores.add("four views", light_errors(estimator.together(paths, folder), cameras[0].to_level(), truths[0]))
            for path, camera, truth in zip(paths, cameras, truths, strict=True):
                scores.add("one view", light_errors(estimator(path), camera.to_level(), truth))
    scores.show()


@app.command
def walk(*, scenes: int = 8, assets: Path | None = None, head: Path | None = None) -> None:
    """1.5 metres ahead while turning 30 degrees, in sunny scenes, against the median of five frames alone."""
    estimator, scores = Estimator("instant", head=head), Scores()
    things = Assets(sorted(path for path in assets.rglob("*") if path.is_file()) if assets else ())
    for seed in range(scenes):
        rng, exposure = random.Random(f"walk {seed}"), AutoExposure()
        renderer, steps = _walk(things, rng)
        frames = [exposure(renderer.photograph(step, 240, 320).radiance) for step in steps]
        orientations = torch.stack([step.to_world() @ step.camera.to_level() for step in steps])
        with TemporaryDirectory() as folder:
            probe = estimator(write_clip(Path(folder, "walk.mp4"), frames))

        sky = renderer.scene.sky
        sun = Light(tuple(sky.sun.towards.tolist()), tuple(sky.sun.energy.tolist()), SUN_DEGREES)
        truth = add_light(enlarge(renderer.surroundings(steps[len(steps) // 2].position, torch.eye(3)), 128), sun)
        first = int(probe.track.is_tracked.float().argmax())
        scores.add("clip", light_errors(probe, orientations[first], truth * 2 ** exposure.stops[first]))
        scores.add("clip", track_errors(probe, orientations, exposure.stops))
        alone = [
            light_errors(estimator(frames[index]), orientations[index], truth * 2 ** exposure.stops[index])
            for index in range(0, len(frames), len(frames) // 5 + 1)
        ]
        scores.add(
            "median frame", {name: float(torch.tensor([each[name] for each in alone]).median()) for name in SHOWN}
        )
    scores.show()


def _walk(assets: Assets, rng: random.Random, frames: int = 24) -> tuple[Renderer, list]:
    """A scene with a strong sun, and viewpoints at eye level along a path that nothing blocks."""
    while True:
        scene = random_scene(lambda rng, outdoors: None, assets, rng, "day")
        if scene.sky.sun is None or measure(scene.sky.whole()).sun_share < 0.55:
            continue
        renderer = Renderer(scene, assets.atlas, rng)
        start, _ = clear_viewpoint(renderer, rng)
        position = start.position.clone()
        position[1] = 1.5
        ahead = -start.to_world()[:, 2]
        if renderer.caster.trace(position, ahead[None]).distances[0] < 4:
            continue
        camera = replace(start.camera, fov_degrees=65.0, pitch_degrees=-12.0)
        shares = [index / (frames - 1) for index in range(frames)]
        place = type(start)
        return renderer, [
            place(position + 1.5 * each * ahead, start.heading_degrees + 30 * each, camera) for each in shares
        ]


@app.command
def cost(panorama: Path, *, minutes: float = 10, height: int = 1080) -> None:
    """The whole command on ten seconds of 16:9 H.264 at 30 frames a second, and on those repeated for some minutes."""
    orientations, width = hand_held(0, 120, -8, 150), height * 16 // 9
    exposure, grain = (
        AutoExposure(),
        torch.randint(-3, 4, (height + 300, width, 3), dtype=torch.int16, generator=torch.Generator()).numpy(),
    )
    there = list(map(exposure, views_of(read_hdr(panorama), orientations, 65, (480, 270))))
    frames = (
        (Image.fromarray(small).resize((width, height)) + grain[index : index + height]).clip(0, 255).astype("uint8")
        for index, small in enumerate(there + there[::-1])
    )
    with TemporaryDirectory() as folder:
        short = write_clip(
            Path(folder, "short.mp4"), frames, options={"preset": "superfast", "b": str(6 * width * height)}
        )
        for clip in [short, *([_repeated(short, round(minutes * 6))] if minutes else [])]:
            start = time.perf_counter()
            command = [sys.executable, "-m", "chromeball", "estimate", clip, "--method", "instant"]
            _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
            assert status == 0
            seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            print(f"{clip.name}: {seconds:.1f} s, {cpu_seconds:.1f} s of CPU, peak {usage.ru_maxrss / 1024:.0f} MB")


def _repeated(clip: Path, times: int) -> Path:
    """Without coding it again. It ends where it starts, so this is one long shot."""
    path = clip.with_stem("long")
    with av.open(str(path), "w") as output, av.open(str(clip)) as source:
        stream = output.add_stream_from_template(original := source.streams.video[0])
        for repeat in range(times):
            source.seek(0)
            for packet in source.demux(original):
                if packet.size:
                    shift = repeat * original.duration
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    output.mux(packet)
    return path


if __name__ == "__main__":
    logging.getLogger("chromeball").setLevel(logging.ERROR)
    app()
