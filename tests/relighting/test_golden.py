"""Against the authors' own code, run on tiny random checkpoints."""

import json

import numpy as np
import pytest
from PIL import Image

import chromeball
from chromeball.relighting.iclight.model import ICLight


@pytest.fixture
def seen(monkeypatch):
    """What IC-Light's methods return, by name."""
    results = {}
    for name, method in {"conditions": ICLight.conditions, "__call__": ICLight.__call__}.items():

        def spy(*arguments, name=name, method=method):
            results.setdefault(name, []).append(method(*arguments))
            return results[name][-1]

        monkeypatch.setattr(ICLight, name, spy)
    return results


def assert_matches(levels, golden):
    difference = np.abs(np.asarray(levels).astype(int) - np.asarray(Image.open(golden)))
    assert difference.mean() <= 0.05 and difference.max() <= 2


@pytest.mark.parametrize("name", ["fc_none", "fc_left", "fc_long_prompt", "fbc_background"])
def test_relighting(shared, name, seen, run, tmp_path):
    case = shared / "reference/golden/cases" / f"iclight_{name}"
    settings = json.loads((case / "settings.json").read_text())
    options = ["--prompt", settings["prompt"], "--size", "128x192", "--models", case.parents[1] / "tiny-hub"]
    options += ["--light", settings["light"]] if settings.get("light") else []
    options += ["--background", case / "background.png"] if "background" in settings else []
    status, output, _ = run("relight", case / "foreground.png", "--raw", "--device", "cpu", "-o", tmp_path, *options)
    assert (status, output) == (0, f"{tmp_path / 'foreground_relit.png'}\n")
    assert_matches(Image.open(output.strip()), case / "relit.png")
    difference = np.abs(seen["conditions"][0].numpy() - np.load(case / "condition_latents.npy"))
    assert difference.mean() <= 0.0005 and difference.max() <= 0.002


def test_normals(shared, seen):
    case = shared / "reference/golden/cases/iclight_fbc_normals"
    options = {"size": (128, 192), "models": case.parents[1] / "tiny-hub", "device": "cpu", "raw": True}
    assert_matches(
        chromeball.normals(case / "foreground.png", "porcelain figure", **options).pixels, case / "normals.png"
    )
    (batch,) = seen["__call__"]
    for picture, side in zip(batch, ("left", "right", "bottom", "top"), strict=True):
        assert_matches(picture * 255, case / f"lit_{side}.png")
