import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(max(1, torch.get_num_threads() // int(os.environ["PYTEST_XDIST_WORKER_COUNT"])))


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material: golden cases, panoramas and an independent scorer."""
    if "CHROMEBALL_REFERENCE" not in os.environ:
        pytest.skip("CHROMEBALL_REFERENCE does not name the folder of reference material")
    return Path(os.environ["CHROMEBALL_REFERENCE"])


@pytest.fixture
def run(capfd):
    """Runs the command line in this process; gives its exit status, output and messages."""
    from chromeball.cli import main

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny_hub(tmp_path_factory):
    """Tiny random checkpoints in the published layout, for `models=`."""
    from benchmarks.checkpoints import TINY, write_checkpoints

    return write_checkpoints(tmp_path_factory.mktemp("hub"), TINY)


@pytest.fixture(scope="session")
def light_hub(tmp_path_factory):
    """A tiny random DINOv2 for `models=`, and a random head that fits it, for `head=`."""
    from transformers import Dinov2Config, Dinov2Model

    from chromeball.estimators.instant.heads import HEAD_FILE, Head, head_bytes
    from chromeball.estimators.instant.network import Network
    from chromeball.models.dinov2 import Dinov2
    from chromeball.models.table import DINOV2

    folder = tmp_path_factory.mktemp("light_hub")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=1, image_size=28)
    Dinov2Model(config).save_pretrained(folder / DINOV2.repo)
    network = Network(Dinov2(folder / DINOV2.repo, torch.device("cpu")))
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    (folder / HEAD_FILE).write_bytes(head_bytes(Head(network.state_dict())))
    return folder


@pytest.fixture
def quick(tiny_hub):
    """Settings under which painting takes a fraction of a second."""
    return {"models": tiny_hub, "device": "cpu", "canvas": 128, "steps": 4, "swap_timestep": 600, "width": 128}


@pytest.fixture
def picture():
    """Smooth colours, different on every side."""
    blobs = np.random.default_rng(0).integers(30, 226, (3, 4, 3), dtype=np.uint8)
    return Image.fromarray(blobs).resize((160, 120), Image.Resampling.BICUBIC)


@pytest.fixture
def photo(picture, tmp_path):
    picture.save(tmp_path / "room.png")
    return tmp_path / "room.png"


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: folder)
