"""A relighter, and runs with their datasets, as release 0.1.0 wrote them on very small random models.

The expected picture and losses are that release's too.
"""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import chromeball
from chromeball.models import table

STORED = Path(__file__).parents[1] / "fixtures/format1"
COMMON = {"device": "cpu", "sample_every": 0, "learning_rate": 1e-3}


def losses(run):
    with (run / "losses.csv").open() as file:
        return [float(row["loss"]) for row in csv.DictReader(file)]


def test_a_relighter_draws_what_it_drew():
    subject = np.zeros((16, 16, 4), np.uint8)
    subject[4:12, 4:12] = (200, 120, 60, 255)
    sky = chromeball.Probe(np.ones((8, 16, 3), np.float32))
    relit = chromeball.relight(subject, probe=sky, checkpoint=STORED / "relight/run", raw=True, steps=2, device="cpu")
    assert np.abs(relit.pixels.astype(int) - np.load(STORED / "relight/relit.npy")).max() <= 1


def test_a_relighters_run_resumes_as_it_would_have(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "relight", tmp_path / "copy"))
    chromeball.train_relight(
        "data", "run", steps=3, base="base", encoder_width=1, consistency=0, batch_size=1, **COMMON
    )
    assert losses(Path("run")) == pytest.approx([1.15364, 1.11835, 1.09614], abs=1e-4)


def test_a_loras_run_resumes(tiny_hub, tmp_path, caplog):
    """The text encoders are too large to store, so the later losses are not pinned."""
    caplog.set_level("INFO", "chromeball")
    stored = shutil.copytree(STORED / "exposure", tmp_path / "copy")
    base = tmp_path / "models" / table.SDXL.repo
    shutil.copytree(tiny_hub / table.SDXL.repo, base, ignore=shutil.ignore_patterns("unet"))
    shutil.copytree(stored / "unet", base / "unet")
    shutil.copytree(STORED / "relight/base/vae", tmp_path / "models" / table.SDXL_VAE.repo)
    options = {"models": tmp_path / "models", "accumulation": 1, **COMMON}
    path = chromeball.train_exposure(stored / "data", stored / "run", steps=3, **options)
    assert "resuming after step 1" in caplog.text
    assert len(losses(stored / "run")) == 3 and losses(stored / "run")[0] == 1.25885
    before, after = load_file(STORED / "exposure/run" / table.LORA_FILE), load_file(path)
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 3 * COMMON["learning_rate"]
