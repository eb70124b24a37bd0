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


def test_an_interrupted_download_then_no_network(hub, light_hub, estimate, out):
    hub.cut = True
    with pytest.raises(ChromeballError, match=r"cannot download facebook/dinov2-base/model\.safetensors.*run again"):
        estimate(models=None, head=light_hub)
    assert not list(hub.cache.rglob("*.safetensors")) and not out.exists()
    hub.cut = False
    assert estimate(models=None, head=light_hub) == (4, 0, 0)
    assert hub.connections
    hub.stop()
    hub.connections.clear()
    assert (estimate(models=None, head=light_hub, width=32), hub.connections) == ((4, 0, 0), [])


def test_a_corrupt_checkpoint_stops_the_run_and_its_remedy_works(hub, light_hub, estimate, shoot, rows, write_photo):
    estimate(models=None, head=light_hub)
    write_photo(shoot / "new.jpg", 7)
    (weights,) = hub.cache.rglob("model.safetensors")
    tensors = {name: values / 0 for name, values in load_file(weights).items()}
    save_file(tensors, weights.resolve(), {"format": "pt"})
    with pytest.raises(ChromeballError, match=r"gave NaN.*damaged"):
        estimate(models=None, head=light_hub)
    os.truncate(weights, 1000)
    with pytest.raises(ChromeballError, match="damaged checkpoint") as caught:
        estimate(models=None, head=light_hub)
    assert [row["status"] for row in rows().values()] == ["ok"] * 4
    for name in re.search("delete (.*)", str(caught.value))[1].split(" and "):
        Path(name).unlink()
    assert estimate(models=None, head=light_hub) == (1, 4, 0)
