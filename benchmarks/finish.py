"""Measures the finish step against --no-finish, with a perfect and a realistic painter.

python -m benchmarks.finish PANORAMAS          the shipped prior, on test/
python -m benchmarks.finish PANORAMAS --fit    refits the shipped prior on train/, and cross-validates it there
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.scenes import FOLDS, split
from chromeball.evaluation.scenes import ThreeSpheres
from chromeball.evaluation.scoring import errors, light
from chromeball.finish.finish import Finished, finish
from chromeball.finish.sun import PRIOR_FILE, restore_sun
from chromeball.light.frame import turn
from chromeball.light.measures import SUNNY_SHARE, sun_share
from chromeball.synthetic.painters import paint
from chromeball.training.sun import collect_cases, fit_prior


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    scenes, _, folds = split(arguments.panoramas, "train" if arguments.fit else "test")
    priors = [None] * FOLDS
    if arguments.fit:
        cases = collect_cases(map(scenes.load, range(len(folds))))
        rounded = {name: [round(weight, 5) for weight in row] for name, row in fit_prior(cases).items()}
        PRIOR_FILE.write_text("{\n" + ",\n".join(f'"{name}": {row}' for name, row in rounded.items()) + "\n}\n")
        priors = [fit_prior([case for case in cases if folds[case.scene] != fold]) for fold in range(FOLDS)]
    spheres, chance, results = ThreeSpheres(), random.Random(1), {}
    for index, fold in enumerate(folds):
        kind = "sunny" if sun_share(scenes.load(index)) > SUNNY_SHARE else "other"
        for painter in ["perfect", "realistic"] * (2 if arguments.fit else 4):
            painted = paint(turn(scenes.load(index), chance.uniform(0, 360)), painter == "realistic", chance)
            evidence = painted.evidence(True)
            finished = finish(replace(evidence, clipped=False), painted.photo)
            if evidence.clipped:
                finished = Finished(*restore_sun(finished.ambient, torch.ones(256, 512), evidence.camera, priors[fold]))
            maps = [painted.evidence(False).radiance, finished.radiance]
            results.setdefault((painter, kind), []).append(
                errors(spheres, light(spheres, maps), light(spheres, [painted.truth]))
            )
    print(
        f"{'before -> after':20}"
        + "".join(f"{f'{p} {k} ({len(rows)})':>26}" for (p, k), rows in sorted(results.items()))
    )
    for name in results["perfect", "other"][0]:
        means = [torch.stack([row[name] for row in rows]).mean(0) for _, rows in sorted(results.items())]
        print(f"{name:20}" + "".join(f"{f'{a:.3f} -> {b:.3f} {b / a - 1:+5.0%}':>26}" for a, b in means))


if __name__ == "__main__":
    main()
