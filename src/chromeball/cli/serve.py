import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chromeball
from chromeball.estimators.settings import Method
from chromeball.service.limits import Limits


def serve(
    *,
    port: int | None = None,
    host: str = "127.0.0.1",
    token: Annotated[str | None, Parameter(env_var="CHROMEBALL_TOKEN")] = None,
    max_upload_mb: float = Limits.max_upload_mb,
    max_queue: int = Limits.max_queue,
    method: Method = "auto",
    width: int = 512,
    device: str | None = None,
    models: Path | None = None,
) -> None:
    """Answer estimate, edit, export, insert and relight over HTTP, with the models kept loaded.

    Parameters
    ----------
    port
        The port to listen on. By default, the first free one from 8000.
    host
        The address to listen on. Any but this computer's loopback needs a token.
    token
        A secret that clients must send as `Authorization: Bearer TOKEN`.
    max_upload_mb
        The size of the largest request in megabytes.
    max_queue
        The most requests that may be running or waiting.
    method
        The method that estimates the light. `chromeball estimate --help` says how `auto` chooses.
    width
        The width of the estimated maps in texels.
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    """
    service = chromeball.open_service(
        port,
        host=host,
        token=token,
        max_upload_mb=max_upload_mb,
        max_queue=max_queue,
        method=method,
        width=width,
        device=device,
        models=models,
    )
    with service as address:
        announce_and_wait(address)


def announce_and_wait(address: str) -> None:
    """Until Ctrl-C or a termination signal, after which the server still removes its files."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(address, flush=True)
        while True:
            time.sleep(0.5)  # a signal that another thread receives is handled only when this one wakes
