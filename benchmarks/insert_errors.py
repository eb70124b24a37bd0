"""Inserts the objects of `benchmarks/insert_scenes.py` into their empty pictures, and prints the errors as JSON.

    python benchmarks/insert_errors.py SCENES [--true-camera] [--save FOLDER]

`insert` is given the object's place and size, and the camera's height, which is what gives a size its meaning.
An error is the mean difference from the full render in 8-bit levels, over the pixels that the object changes there
by more than 8 levels. `with_false` also counts those that only the composite changes so. Only the public API is used,
so any release can be measured.
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

import chromeball

_AFFECTED_LEVELS = 8


def differences(empty: np.ndarray, full: np.ndarray, composite: np.ndarray) -> tuple[float, float]:
    """Over the pixels that the object truly changes, and over those that it changes in either picture."""
    empty, full, composite = (picture.astype(float) for picture in (empty, full, composite))
    truly, shown = (np.abs(picture - empty).max(-1) > _AFFECTED_LEVELS for picture in (full, composite))
    levels = np.abs(composite - full)
    return float(levels[truly].mean()), float(levels[truly | shown].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--true-camera", action="store_true", help="also give the field of view and the pitch")
    parser.add_argument("--save", type=Path, help="a folder for the composites")
    options = parser.parse_args()
    estimator = chromeball.Estimator("instant")

    errors, refused = defaultdict(list), 0
    for file in sorted(options.scenes.glob("*.json")):
        case = json.loads(file.read_text())
        photo = file.with_name(f"{file.stem}_empty.png")
        empty, full = (np.array(Image.open(path)) for path in (photo, file.with_name(f"{file.stem}_full.png")))
        thing = "grey" if case["object"] == "grey" else file.with_name(case["object"])
        camera = case["camera"] if options.true_camera else {}
        probe = estimator(photo, camera.get("fov"))
        try:
            composite = chromeball.insert(photo, thing, probe, quality="draft", **case["given"], **camera).pixels
        except chromeball.ChromeballError:  # it takes the place for sky, so the picture stays empty
            composite, refused = empty, refused + 1
        if options.save:
            Image.fromarray(composite).save(options.save / f"{file.stem}.png")
        error, with_false = differences(empty, full, composite)
        errors["all"].append(error)
        errors["with_false"].append(with_false)
        errors[file.stem.partition("_")[2]].append(error)
    means = {group: round(statistics.mean(each), 1) for group, each in errors.items()}
    print(json.dumps({"mean_levels": means, "scenes": len(errors["all"]), "refused": refused}))


if __name__ == "__main__":
    main()
