"""Folder runs with the hub's real client, against a hub of our own."""

import os
import re
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from chromeball import ChromeballError
from tests.loopback_hub import serving


@pytest.fixture
def hub(light_hub, tmp_path, monkeypatch):
    with serving(light_hub, tmp_path / "hub", monkeypatch) as state:
        yield state


def test_an_interrupted_download_then_no_network(hub, estimate, out):
    hub.cut = True
    with pytest.raises(ChromeballError, match=r"cannot download facebook/dinov2-small/model\.safetensors.*run again"):
        estimate(models=None)
    assert not list(hub.cache.rglob("*.safetensors")) and not out.exists()
    hub.cut = False
    assert estimate(models=None) == (4, 0, 0)
    assert hub.connections
    hub.stop()
    hub.connections.clear()
    assert (estimate(models=None, width=32), hub.connections) == ((4, 0, 0), [])


def test_a_corrupt_checkpoint_stops_the_run_and_its_remedy_works(hub, estimate, shoot, rows, write_photo):
    estimate(models=None)
    write_photo(shoot / "new.jpg", 7)
    (weights,) = hub.cache.rglob("model.safetensors")
    tensors = {name: values / 0 for name, values in load_file(weights).items()}
    save_file(tensors, weights.resolve(), {"format": "pt"})
    with pytest.raises(ChromeballError, match=r"gave NaN.*damaged"):
        estimate(models=None)
    os.truncate(weights, 1000)
    with pytest.raises(ChromeballError, match="damaged checkpoint") as caught:
        estimate(models=None)
    assert [row["status"] for row in rows().values()] == ["ok"] * 4
    for name in re.search("delete (.*)", str(caught.value))[1].split(" and "):
        Path(name).unlink()
    assert estimate(models=None) == (1, 4, 0)
