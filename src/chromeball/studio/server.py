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
    """Runs the studio for the length of a `with` block, and gives its address. `options` are the `Estimator`'s."""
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
