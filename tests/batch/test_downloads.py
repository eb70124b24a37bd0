"""The hub's real client, against a hub of our own on the loopback address."""

import hashlib
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download
from safetensors.torch import load_file, save_file

from chromeball import ChromeballError
from chromeball.models.table import DINOV2


@pytest.fixture
def hub(light_hub, tmp_path, monkeypatch):
    """While `cut`, it hangs up early in the weights. `connections` lists every address that this process tries."""
    state = SimpleNamespace(cut=False, connections=[], cache=tmp_path / "hub")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = light_hub / DINOV2.repo / self.path.rpartition("/")[2]
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(path.name.encode()).hexdigest())
            self.send_header("X-Repo-Commit", DINOV2.revision)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD()[: 100_000 if state.cut else None])

        def log_message(self, *unused):
            pass

    def resolve(host, *more, resolve=socket.getaddrinfo, **options):
        state.connections.append(host)
        assert host == "127.0.0.1"
        return resolve(host, *more, **options)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        address, state.stop = f"http://127.0.0.1:{server.server_port}", server.shutdown
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(state.cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda seconds: None))
        yield state
        server.shutdown()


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
