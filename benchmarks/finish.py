"""Measures the finish step.

python -m benchmarks.finish PANORAMAS painted      --no-finish against finished, with two simulated painters, on test/
python -m benchmarks.finish PANORAMAS detail       instant without and with invented detail, on test/
python -m benchmarks.finish PANORAMAS visible      the key in photos that show it, on test/ and unseen rendered rooms
python -m benchmarks.finish PANORAMAS fit-sun      refits sun.json on train/, and cross-validates it
python -m benchmarks.finish PANORAMAS fit-visible  the same for visible.json, on train/ and rendered rooms
"""

import argparse
import csv
import json
import random
import time
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

import chromeball
from chromeball.estimators.settings import CENTRE
from chromeball.evaluation import composite, scoring
from chromeball.evaluation.protocols import PROTOCOLS
from chromeball.evaluation.scenes import ThreeSpheres
from chromeball.files.panoramas import list_panoramas
from chromeball.files.pictures import to_image
from chromeball.finish.detail.detail import add_detail
from chromeball.finish.finish import Finished, finish
from chromeball.finish.sun import PRIOR_FILE, apply_prior
from chromeball.finish.view import project_photo, show_photo
from chromeball.finish.visible import WEIGHTS_FILE
from chromeball.light.colour import linear_to_srgb, luminance, to_bytes
from chromeball.light.frame import angle_between, directions, enlarge, turn
from chromeball.light.measures import SUNNY_SHARE, brightest_source, sun_share
from chromeball.light.rotation import rotate
from chromeball.light.shading import irradiance
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.lamplit import lamplit_photos
from chromeball.synthetic.painters import paint
from chromeball.training.sun import collect_cases, fit_prior
from chromeball.training.visible import blob_cases, fit_blob_weights, panorama_photos, room_photo

FOLDS = 4
ROOMS = 240


def painted(panoramas, engine) -> None:
    spheres, rng, columns = ThreeSpheres(), random.Random(1), defaultdict(list)
    for panorama in panoramas:
        kind = "sunny" if sun_share(panorama) > SUNNY_SHARE else "other"
        for painter in ["perfect", "realistic"] * 3:
            case = paint(turn(panorama, rng.uniform(0, 360)), painter == "realistic", rng, tilted=True)
            (guide,) = engine.predict([case.photo], [CENTRE])
            maps = [case.evidence(False).radiance, finish(case.evidence(True, guide), case.photo).radiance]
            columns[f"{kind}, {painter}"].append(_errors(spheres, maps, case.truth, case.camera))
    _print_changes(columns)


def detail(panoramas, engine) -> None:
    spheres, rules, rows, changes, seconds = ThreeSpheres(), PROTOCOLS["three-spheres"], [], [], []
    for panorama in panoramas:
        for yaw in rules.yaws("", rules.views):
            camera = rules.camera("", yaw)
            photo = engine.read(rules.photo(panorama, yaw, camera))
            (evidence,) = engine.predict([photo], [CENTRE])
            smooth, key = finish(evidence, None, 32)
            view = project_photo(photo, evidence.camera, 256)
            start = time.process_time()
            detailed = add_detail(smooth, key, view, evidence.pixels, evidence.outdoor_probability > 0.5)
            seconds.append(time.process_time() - start)
            maps = []
            for ambient in (enlarge(smooth, 256), detailed):
                show_photo(ambient, view, behind=enlarge(smooth, 256, view.texels))  # as `finish` does
                maps.append(Finished(ambient, key).radiance)
            before, after = (luminance(irradiance(each, directions(12), 64)) for each in maps)
            changes.append(float((after / before - 1).abs().max()))
            truth = scoring.light(spheres, [turn(panorama, yaw)])
            rows.append(scoring.errors(spheres, scoring.light(spheres, maps), truth))
    _print_changes({"all": rows})
    print(f"largest change of irradiance: median {torch.tensor(changes).median():.1%}, worst {max(changes):.1%}")
    print(f"median CPU time: {torch.tensor(seconds).median() * 1000:.0f} ms")


def visible(panoramas, engine) -> None:
    """Each photo gets its true lens, as from EXIF, since a wrong one moves all that is in it."""
    rng, errors = random.Random(1), defaultdict(list)

    def score(kind, photo, towards) -> None:
        if photo.camera.project(towards).abs().max() > 0.95:
            return
        read = engine.read(to_image(to_bytes(linear_to_srgb(photo.picture))))
        (evidence,) = engine.predict([read], [CENTRE])
        evidence = replace(evidence, camera=replace(evidence.camera, fov_degrees=photo.camera.fov_degrees))
        key = finish(evidence, read).key
        errors[kind].append(angle_between(torch.tensor(key.direction), towards).rad2deg())

    for panorama in panoramas:
        if sun_share(panorama) > SUNNY_SHARE:
            for photo in panorama_photos(panorama, rng, 12):
                score(
                    "a panorama's sun or lamp", photo, brightest_source(photo.truth).towards @ photo.camera.to_level()
                )
    assets = Assets(seed=1)
    for _ in range(ROOMS // 4):
        for rendered in lamplit_photos(assets, rng, 4):
            if rendered.shares.max() > 0.5:
                score("a room's main lamp", room_photo(rendered, rng), rendered.towards[rendered.shares.argmax()])
    for kind, degrees in errors.items():
        degrees = torch.stack(degrees)
        within = (degrees < 3).float().mean()
        print(f"{kind}, {len(degrees)} photos: {within:.0%} within 3 degrees, median {degrees.median():.1f}")


def fit_sun(paths, manifest) -> None:
    folds = _folds(paths, manifest)
    cases = collect_cases(map(_load, paths))
    _write(PRIOR_FILE, {name: [round(weight, 5) for weight in row] for name, row in fit_prior(cases).items()})
    priors = [fit_prior([case for case in cases if folds[case.scene] != fold]) for fold in range(FOLDS)]
    found = [apply_prior(priors[folds[case.scene]], case.features)[0] > 0 for case in cases]
    _print_hits("painted suns", found, [case.is_sun for case in cases])


def fit_visible(paths, manifest) -> None:
    rng, assets = random.Random(0), Assets()
    cases = {setting: [[] for _ in range(FOLDS)] for setting in ("outdoors", "indoors")}
    for path, fold in zip(paths, _folds(paths, manifest), strict=True):
        setting, count = ("indoors", 12) if manifest[path.stem]["setting"] == "indoor" else ("outdoors", 6)
        cases[setting][fold] += blob_cases(panorama_photos(_load(path), rng, count))
    for room in range(ROOMS):
        photos = (room_photo(rendered, rng) for rendered in lamplit_photos(assets, rng, 4))
        cases["indoors"][room % FOLDS] += blob_cases(photos)

    fitted = {}
    for setting, folds in cases.items():
        every = list(chain(*folds))
        fitted[setting] = {name: round(weight, 5) for name, weight in fit_blob_weights(every).items()}
        found = []
        for fold, unseen in enumerate(folds):
            weights = fit_blob_weights(list(chain(*folds[:fold], *folds[fold + 1 :])))
            found += [sum(weights[name] * value for name, value in case.features.items()) > 0 for case in unseen]
        _print_hits(f"lights in the photo, {setting}", found, [case.is_key for case in every])
    WEIGHTS_FILE.write_text(json.dumps(fitted, indent=1) + "\n")


def _folds(paths, manifest) -> list[int]:
    """Scenes of one place share a fold."""
    places = [manifest[path.stem]["group"] for path in paths]
    order = sorted(set(places))
    return [order.index(place) % FOLDS for place in places]


def _errors(spheres, maps, truth, camera) -> dict[str, torch.Tensor]:
    """Of maps in the camera's frame, against a level truth."""
    seen = rotate(truth, camera.to_level().T)
    by_spheres = scoring.errors(spheres, scoring.light(spheres, maps), scoring.light(spheres, [seen]))
    guesses = composite.measure(torch.stack(maps), camera.to_level())
    by_composite = composite.errors(guesses, composite.measure(truth[None]))
    return by_spheres | {f"composite {name}": values for name, values in by_composite.items()}


def _print_changes(columns) -> None:
    columns = dict(sorted(columns.items()))
    print(f"{'before -> after':32}" + "".join(f"{f'{name} ({len(rows)})':>26}" for name, rows in columns.items()))
    for score in next(iter(columns.values()))[0]:
        means = [torch.stack([row[score] for row in rows]).nanmean(0) for rows in columns.values()]
        print(f"{score:32}" + "".join(f"{f'{a:.3f} -> {b:.3f} {b / a - 1:+5.0%}':>26}" for a, b in means))


def _print_hits(name, found, truth) -> None:
    found, truth = torch.tensor(found), torch.tensor(truth)
    print(
        f"{name}: {found[truth].float().mean():.0%} are found, and {truth[found].float().mean():.0%} of finds are right"
    )


def _load(path: Path) -> torch.Tensor:
    return chromeball.Probe.load(path).tensor


def _write(path: Path, rows: dict) -> None:
    path.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(row)}' for name, row in rows.items()) + "\n}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("panoramas", type=Path)
    measures = {"painted": painted, "detail": detail, "visible": visible}
    fits = {"fit-sun": fit_sun, "fit-visible": fit_visible}
    parser.add_argument("part", choices=[*measures, *fits])
    arguments = parser.parse_args()
    paths = list(list_panoramas(arguments.panoramas / ("train" if arguments.part in fits else "test")).values())
    if arguments.part in fits:
        with (arguments.panoramas / "manifest.csv").open() as file:
            manifest = {row["name"]: row for row in csv.DictReader(file)}
        fits[arguments.part](paths, manifest)
        return
    engine = chromeball.Estimator("instant").engine
    engine.prepare(len(paths))
    measures[arguments.part](map(_load, paths), engine)


if __name__ == "__main__":
    main()
