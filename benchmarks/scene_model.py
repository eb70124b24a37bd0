"""Scores the scene model's maps on rendered photos, and prints JSON.

    python -m benchmarks.scene_model ASSETS PANORAMAS [--scenes 60] [--head FILE]

IoUs are over all the photos' pixels together. Objects are all surfaces but level support.
"""

import argparse
import json
import random
from collections import defaultdict
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from benchmarks import unseen
from chromeball.estimators.instant.scene import SceneMaps, scene_maps
from chromeball.evaluation.protocols import metered_gain
from chromeball.files.photos import read_photo
from chromeball.light.frame import angle_between
from chromeball.models.devices import choose_device
from chromeball.synthetic.photos import WIDTH, RenderedPhoto, take_photos

PHOTOS_PER_SCENE = 2


def compare(maps: SceneMaps, photo: RenderedPhoto) -> dict[str, Tensor]:
    """For each figure, the values whose mean it is."""
    truth = photo.rendering
    objects = truth.found & ~truth.support
    normal_errors = angle_between(maps.normals, truth.normals @ photo.camera.to_level()).rad2deg()
    sunlit, truly_sunlit = maps.sunlit[truth.support] > 0.5, truth.sunlit[truth.support] > 0.5
    true_shading = truth.shading * metered_gain(truth.radiance)
    shading_errors = (maps.log_shading - (true_shading + 2e-3).log())[truth.found]
    return {
        "ground_iou": _agreement(maps.ground > 0.5, truth.support),
        "object_normals_degrees": normal_errors[objects],
        "sunlit_ground_iou": _agreement(sunlit, truly_sunlit),
        "shading_stops": (shading_errors - shading_errors.median()).abs() / torch.tensor(2.0).log(),
    }


def _agreement(guess: Tensor, truth: Tensor) -> Tensor:
    return (guess & truth)[guess | truth].float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    unseen.add_folders(parser)
    parser.add_argument("--scenes", type=int, default=60)
    parser.add_argument("--head", type=Path)
    options = parser.parse_args()
    rng, device, assets = random.Random(options.seed), choose_device(None), unseen.read_assets(options.assets)

    values: dict[str, dict[str, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for kind, scene in islice(unseen.scenes(assets, options.panoramas, rng), options.scenes):
        for photo in take_photos(scene, assets, rng, PHOTOS_PER_SCENE):
            radiance = photo.rendering.radiance
            picture = read_photo(unseen.as_levels(radiance * metered_gain(radiance)), WIDTH, trim=False)
            for name, each in compare(scene_maps(picture, device, head=options.head), photo).items():
                for group in ("all", kind) if len(each) else ():
                    values[group][name].append(each)
    means = {
        kind: {name: round(float(torch.cat(each).mean()), 3) for name, each in figures.items()}
        for kind, figures in values.items()
    }
    print(json.dumps(means, indent=1))


if __name__ == "__main__":
    main()
