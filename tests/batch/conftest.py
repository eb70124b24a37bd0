import json

import numpy as np
import pytest
from PIL import Image

import chromeball
from chromeball.estimators.instant.engine import InstantEngine


@pytest.fixture(scope="session")
def write_photo():
    def write(path, seed, size=(64, 48)):
        path.parent.mkdir(parents=True, exist_ok=True)
        blobs = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype=np.uint8)
        Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC).save(path, "BMP")
        return path

    return write


@pytest.fixture
def shoot(tmp_path, write_photo):
    for seed, name in enumerate(["a.jpg", "b.jpg", "deep/a.jpg", "deep/er/c.png"]):
        write_photo(tmp_path / "in" / name, seed)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def estimate(shoot, out, light_hub):
    """Runs a job on `shoot`, and gives how many photos were estimated, skipped and refused."""

    def estimate(photos=shoot, output=out, **options):
        defaults = {"method": "instant", "width": 64, "device": "cpu"}
        if "models" not in options:
            defaults |= {"models": light_hub, "head": light_hub}
        tally = chromeball.estimate_folder(photos, output, **defaults | options)
        return tally.estimated, tally.skipped, tally.failed

    return estimate


@pytest.fixture
def rows(out):
    """The table by path. It insists on whole lines, and on one for each photo."""

    def rows(folder=out):
        lines = [json.loads(line) for line in (folder / "chromeball.jsonl").read_bytes().splitlines()]
        assert len(lines) == len({line["path"] for line in lines})
        return {line["path"]: line for line in lines}

    return rows


@pytest.fixture
def guessed(monkeypatch):
    """The names in each batch that reached the models."""
    batches, predict = [], InstantEngine.predict

    def noting(self, photos, positions):
        batches.append([photo.name for photo in photos])
        return predict(self, photos, positions)

    monkeypatch.setattr(InstantEngine, "predict", noting)
    return batches
