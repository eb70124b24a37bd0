"""A model hub of our own on the loopback address, for the hub's real client."""

import hashlib
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from huggingface_hub import constants, file_download
from huggingface_hub.utils import _http


@contextmanager
def serving(folder, cache, monkeypatch):
    """Serves `folder/OWNER/NAME` at any revision, and gives its state.

    While `cut`, it hangs up early in large files. `refusals` maps a repository to an HTTP status and the hub's code
    for the error. `downloads` lists what was sent, and `connections` every address that this process tries.
    """
    state = SimpleNamespace(cut=False, refusals={}, downloads=[], connections=[], cache=cache)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, owner, model, _, revision, name = self.path.split("/", 5)
            path = folder / owner / model / name
            status, code = state.refusals.get(
                f"{owner}/{model}", (200, "") if path.is_file() else (404, "EntryNotFound")
            )
            content = path.read_bytes() if status == 200 else b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
            self.send_header("X-Repo-Commit", revision if len(revision) == 40 else "0" * 40)
            self.send_header("X-Error-Code", code)
            self.end_headers()
            return content

        def do_GET(self):
            state.downloads.append(self.path)
            self.wfile.write(self.do_HEAD()[: 20_000 if state.cut else None])

        def log_message(self, *unused):
            pass

    def resolve(host, *more, resolve=socket.getaddrinfo, **options):
        state.connections.append(host)
        assert host == "127.0.0.1"
        return resolve(host, *more, **options)

    def stop():
        server.shutdown()
        server.server_close()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    address, state.stop = f"http://127.0.0.1:{server.server_port}", stop
    for name, value in {
        "HUGGINGFACE_CO_URL_TEMPLATE": constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address),
        "ENDPOINT": address,
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for module in (file_download, _http):  # retry at once
        monkeypatch.setattr(module, "time", SimpleNamespace(**vars(module.time) | {"sleep": lambda seconds: None}))
    try:
        yield state
    finally:
        stop()
