"""The studio's server, without a browser."""

import base64
import tempfile
from urllib.parse import urlparse

import httpx
import numpy as np
import psutil
import pytest
import trimesh

import chromeball
from chromeball.studio.shelf import Shelf
from chromeball.studio.sketches import mesh_sketch


def test_it_serves_only_its_page_to_this_computer_and_leaves_nothing(tmp_path, photo, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with chromeball.open_studio(method="instant") as address, httpx.Client(base_url=address, trust_env=False) as client:
        port = urlparse(address).port
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert [each.ip for each in listening if each.port == port] == ["127.0.0.1"]
        assert client.get("/main.js").headers["Content-Type"].startswith("text/javascript")
        assert client.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 400
        assert client.get("/%2e%2e/server.py").status_code == 404
        assert "drop it again" in client.post("/studio/picture", json={"file": str(photo)}).text
        ticket = client.post("/studio/files", files={"files": ("room.png", photo.read_bytes())}).json()["ticket"]
        assert client.post("/studio/picture", json={"file": ticket}).headers["Content-Type"] == "image/png"
        with pytest.raises(chromeball.ChromeballError, match="--port"), chromeball.open_studio(port, method="instant"):
            pass
    assert not list(temporary.glob("chromeball-*"))


def test_a_full_shelf_drops_the_file_that_was_unused_for_longest(tmp_path):
    shelf, tickets = Shelf(tmp_path, room_bytes=25), []
    for name in "abc":
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_bytes(bytes(10))
        tickets.append(shelf.add(tmp_path / name / name))
        assert shelf[tickets[0]].name == "a"
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["a", "c"]
    with pytest.raises(chromeball.ChromeballError, match="drop it again"):
        shelf[tickets[1]]


def test_a_dense_meshs_sketch_is_light_and_keeps_its_shape(tmp_path):
    trimesh.creation.icosphere(5).export(tmp_path / "ball.ply")
    sketch = mesh_sketch(tmp_path / "ball.ply", "y")
    triangles = np.frombuffer(base64.b64decode(sketch["corners"]), "<f4").reshape(-1, 3, 3)
    assert 500 < len(triangles) <= 2000
    assert trimesh.triangles.area(triangles).sum() == pytest.approx(np.pi, rel=0.05)
