"""Measures the finish step.

python -m benchmarks.finish PANORAMAS painted   --no-finish against finished, with two simulated painters, on test/
python -m benchmarks.finish PANORAMAS detail    instant without and with invented detail, on test/
python -m benchmarks.finish PANORAMAS fit       refits sun.json and visible.json on train/, and cross-validates them
"""

import argparse
import csv
import json
import random
import time
from collections import defaultdict
from pathlib import Path

import torch

import chromeball
from chromeball.estimators.settings import CENTRE
from chromeball.evaluation import composite, scoring
from chromeball.evaluation.protocols import PROTOCOLS
from chromeball.evaluation.scenes import ThreeSpheres
from chromeball.files.panoramas import list_panoramas
from chromeball.finish.detail.detail import add_detail
from chromeball.finish.finish import Finished, finish
from chromeball.finish.sun import PRIOR_FILE, apply_prior
from chromeball.finish.view import project_photo, show_photo
from chromeball.finish.visible import WEIGHTS_FILE
from chromeball.light.colour import luminance
from chromeball.light.frame import directions, resize, turn
from chromeball.light.measures import SUNNY_SHARE, sun_share
from chromeball.light.rotation import rotate
from chromeball.light.shading import irradiance
from chromeball.synthetic.painters import paint
from chromeball.training.sun import collect_blobs, collect_cases, fit_blob_weights, fit_prior

FOLDS = 4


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
            for ambient in (resize(smooth, 256), detailed):
                show_photo(ambient, view, ambient[view.texels])
                maps.append(Finished(ambient, key).radiance)
            before, after = (luminance(irradiance(each, directions(12), 64)) for each in maps)
            changes.append(float((after / before - 1).abs().max()))
            truth = scoring.light(spheres, [turn(panorama, yaw)])
            rows.append(scoring.errors(spheres, scoring.light(spheres, maps), truth))
    _print_changes({"all": rows})
    print(f"largest change of irradiance: median {torch.tensor(changes).median():.1%}, worst {max(changes):.1%}")
    print(f"median CPU time: {torch.tensor(seconds).median() * 1000:.0f} ms")


def fit(paths, manifest: Path) -> None:
    with manifest.open() as file:
        places = {row["name"]: row["group"] for row in csv.DictReader(file)}
    order = sorted({places[path.stem] for path in paths})
    folds = [order.index(places[path.stem]) % FOLDS for path in paths]  # scenes of one place share a fold

    cases = collect_cases(map(_load, paths))
    _write(PRIOR_FILE, {name: [round(weight, 5) for weight in row] for name, row in fit_prior(cases).items()})
    priors = [fit_prior([case for case in cases if folds[case.scene] != fold]) for fold in range(FOLDS)]
    found = [apply_prior(priors[folds[case.scene]], case.features)[0] > 0 for case in cases]
    _print_hits("painted suns", found, [case.is_sun for case in cases])

    blobs = collect_blobs(map(_load, paths))
    _write(WEIGHTS_FILE, {name: round(weight, 5) for name, weight in fit_blob_weights(blobs).items()})
    weights = [fit_blob_weights([blob for blob in blobs if folds[blob.scene] != fold]) for fold in range(FOLDS)]
    found = [
        sum(weights[folds[blob.scene]][name] * value for name, value in blob.features.items()) > 0 for blob in blobs
    ]
    _print_hits("lights in the photo", found, [blob.is_key for blob in blobs])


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
    parser.add_argument("part", choices=["painted", "detail", "fit"])
    arguments = parser.parse_args()
    paths = list(list_panoramas(arguments.panoramas / ("train" if arguments.part == "fit" else "test")).values())
    if arguments.part == "fit":
        fit(paths, arguments.panoramas / "manifest.csv")
        return
    engine = chromeball.Estimator("instant").engine
    engine.prepare(len(paths))
    {"painted": painted, "detail": detail}[arguments.part](map(_load, paths), engine)


if __name__ == "__main__":
    main()
