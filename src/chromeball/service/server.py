"""Runs an application on a socket, in a thread, for the length of a `with` block."""

import errno
import ipaddress
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Unpack

import chromeball
from chromeball.errors import ChromeballError, require, require_extra
from chromeball.estimators.settings import EstimatorOptions, Method
from chromeball.service.limits import Limits

if TYPE_CHECKING:
    from fastapi import FastAPI

    from chromeball.service.guard import Access

LOOPBACK = "127.0.0.1"
EXTRA_MODULES = ("fastapi", "fastapi_offline", "uvicorn", "python_multipart", "docstring_parser")
_FIRST_PORT, _PORTS_TRIED = 8000, 100
_TOKEN = re.compile(r"[!-~]{16,}")
_GRACE_SECONDS = 1
"""How long running requests may go on once the server is told to stop."""


@contextmanager
def open_service(
    port: int | None = None,
    *,
    host: str = LOOPBACK,
    token: str | None = None,
    max_upload_mb: float = Limits.max_upload_mb,
    max_queue: int = Limits.max_queue,
    method: Method = "auto",
    **options: Unpack[EstimatorOptions],
) -> Iterator[str]:
    """Runs the HTTP service for the length of a `with` block.

    Parameters
    ----------
    port
        The port to listen on. By default, the first free one from 8000.
    host
        The IP address to listen on. Any but this computer's loopback needs a token.
    token
        A secret of 16 characters or more that clients must send as `Authorization: Bearer TOKEN`.
    max_upload_mb
        The size of the largest request in megabytes.
    max_queue
        The most requests that may be running or waiting.
    method
        The method that estimates the light; see `Settings.method`.
    **options
        The estimator's options: the fields of `Settings`.

    Yields
    ------
    str
        The service's address, such as `http://127.0.0.1:8000/`.
    """
    require_extra("the service", "serve", *EXTRA_MODULES)
    from chromeball.service.app import open_app, open_on_documentation

    access, limits = access_for(host, token), Limits(max_upload_mb, max_queue)
    estimator = chromeball.Estimator(method, **options)
    with listen(host, port, _FIRST_PORT) as listener, open_app(estimator, access, limits) as app:
        open_on_documentation(app)
        app.state.backend.load_estimator()
        with serving(app, listener) as address:
            yield address


def access_for(host: str, token: str | None) -> "Access":
    """Who may use a service that listens on this address."""
    from chromeball.service.guard import Access

    require(token is None or _TOKEN.fullmatch(token), "a token is at least 16 ASCII characters, with no space")
    address = _ip_address(host)
    if address.is_loopback:
        own = _in_url(str(address))
        return Access(tuple(dict.fromkeys([own, *(Access.host_names or ())])), token)
    require(token, f"other computers can reach {host}, so it needs a token; set CHROMEBALL_TOKEN, or give --token")
    return Access(None, token)


def listen(host: str, port: int | None, first_port: int) -> socket.socket:
    """On `port`, or else on the first free one from `first_port`."""
    require(port is None or 0 < port < 65536, f"the port must be from 1 to 65535, not {port}")
    address = _ip_address(host)
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    ports = [port] if port else range(first_port, first_port + _PORTS_TRIED)
    for candidate in ports:
        try:
            listener = socket.create_server((str(address), candidate), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or candidate == ports[-1]:
                remedy = "--host" if error.errno == errno.EADDRNOTAVAIL else "--port"
                reason = os.strerror(error.errno or errno.EIO)  # the error's own text repeats the address
                message = f"cannot listen on {host}:{candidate} ({reason}); choose another {remedy}"
                raise ChromeballError(message) from error
        else:
            break
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or small answers wait 40 ms
    return listener


@contextmanager
def serving(app: "FastAPI", listener: socket.socket) -> Iterator[str]:
    import uvicorn

    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        ws="none",
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="serving", daemon=True)
    thread.start()
    try:
        while not server.started:
            require(thread.is_alive(), "the server could not start")
            time.sleep(0.01)
        yield f"http://{_in_url(host)}:{port}/"
    finally:
        server.should_exit = True
        thread.join()


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(LOOPBACK if host == "localhost" else host)
    except ValueError:
        raise ChromeballError(
            f"--host takes an IP address of this computer, or 0.0.0.0 for all, not {host!r}"
        ) from None


def _in_url(address: str) -> str:
    return f"[{address}]" if ":" in address else address
