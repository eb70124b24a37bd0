from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chromeball
from chromeball.cli.serve import announce_and_wait
from chromeball.estimators.settings import Method


def studio(
    *,
    port: int | None = None,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
    method: Method = "auto",
    device: str | None = None,
    models: Path | None = None,
) -> None:
    """Open a page on this computer: drop a photo, place an object, turn the light, and download any export.

    Parameters
    ----------
    port
        The port to listen on. By default, the first free one from 7860.
    browser
        Open the page in the default browser.
    method
        The method that estimates the light. `chromeball estimate --help` says how `auto` chooses.
    device
        The device that runs the models: cpu, cuda, cuda:N or mps. By default, the best one available.
    models
        A folder of models in OWNER/NAME subfolders, which are used in place of downloads.
    """
    with chromeball.open_studio(port, browser, method=method, device=device, models=models) as address:
        announce_and_wait(address)
