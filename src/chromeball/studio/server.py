"""Serves the page to this computer alone, from a folder of its own that goes when it stops."""

import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

import chromeball
from chromeball.errors import require_extra
from chromeball.estimators.settings import EstimatorOptions, Method
from chromeball.service.limits import Limits
from chromeball.service.server import EXTRA_MODULES, LOOPBACK, listen, serving

_FIRST_PORT = 7860
_LIMITS = Limits(max_upload_mb=1000)


@contextmanager
def open_studio(
    port: int | None = None, browser: bool = False, *, method: Method = "auto", **options: Unpack[EstimatorOptions]
) -> Iterator[str]:
    """Runs the studio on this computer for the length of a `with` block.

    Parameters
    ----------
    port
        The port to listen on. By default, the first free one from 7860.
    browser
        Open the page in the default browser.
    method
        The method that estimates the light; see `Settings.method`.
    **options
        The estimator's options: the fields of `Settings`.

    Yields
    ------
    str
        The page's address, such as `http://127.0.0.1:7860/`.
    """
    require_extra("the studio", "studio", *EXTRA_MODULES)
    from chromeball.service.app import open_app
    from chromeball.service.guard import Access
    from chromeball.studio.routes import with_studio

    estimator = chromeball.Estimator(method, **options)
    with (
        listen(LOOPBACK, port, _FIRST_PORT) as listener,
        open_app(estimator, Access(), _LIMITS) as app,
        with_studio(app),
        serving(app, listener) as address,
    ):
        if browser:
            webbrowser.open(address)
        yield address
