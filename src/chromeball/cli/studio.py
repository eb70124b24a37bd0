from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import chromeball
from chromeball.cli.serve import announce_and_wait


def studio(
    *,
    port: int | None = None,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
    method: str = "auto",
    device: str | None = None,
    models: Path | None = None,
) -> None:
    """Open a page on this computer: drop a photo, place an object, turn the light, and download any export.

    Parameters
    ----------
    port
        By default, the first free one from 7860.
    browser
        Open the page in the default browser.
    method
        How to estimate the light, as in `estimate`.
    device
        cpu, cuda, cuda:N or mps. By default, the best one here.
    models
        A folder of models, as in `estimate`.
    """
    with chromeball.open_studio(port, browser, method=method, device=device, models=models) as address:
        announce_and_wait(address)
