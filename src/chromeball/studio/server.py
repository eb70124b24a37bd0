"""Serves the page to this computer alone, from a folder of its own that goes when it stops."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Unpack

import chromeball
from chromeball.errors import ChromeballError, cause, require, require_extra
from chromeball.estimators.settings import EstimatorOptions, Method
from chromeball.files.plates import Plate
from chromeball.probe.probe import Probe


@contextmanager
def open_studio(
    port: int | None = None, browser: bool = False, *, method: Method = "auto", **options: Unpack[EstimatorOptions]
) -> Iterator[str]:
    """Runs the studio for the length of a `with` block, and gives its address. `options` are the `Estimator`'s."""
    require_extra("the studio", "studio", "gradio")
    require(port is None or 0 < port < 65536, f"the port must be from 1 to 65535, not {port}")
    estimator = chromeball.Estimator(method, **options)
    relighter = chromeball.Relighter(str(estimator.device), options.get("models"))
    with serve_page(estimator, relighter, port, browser) as address:
        yield address


@contextmanager
def serve_page(
    estimator: Callable[[Path], Probe], relighter: Callable[..., Plate], port: int | None = None, browser: bool = False
) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="chromeball-") as folder, _own_gradio_variables(folder):
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from chromeball.studio.page import THEME, build_page

        page = build_page(estimator, relighter, Path(folder))
        own_names_only = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
        try:
            _, address, _ = page.launch(
                server_name="127.0.0.1",
                server_port=port,
                share=False,
                inbrowser=browser,
                prevent_thread_lock=True,
                quiet=True,
                ssr_mode=False,
                enable_monitoring=False,
                run_history=False,
                footer_links=[],
                max_file_size="1gb",
                theme=THEME,
                app_kwargs={"middleware": [own_names_only]},
            )
        except OSError as error:
            reason = cause(error).partition(". ")[0]
            raise ChromeballError(f"the studio cannot listen ({reason}); choose another --port") from error
        try:
            yield address
        finally:
            page.close(verbose=False)


@contextmanager
def _own_gradio_variables(cache: str) -> Iterator[None]:
    """Gradio serves whatever is in its cache, which all its programs share by default.

    Its variables can also open more folders or turn on more servers. So none of them is inherited.
    """
    inherited = _take_gradio_variables()
    os.environ.update(GRADIO_TEMP_DIR=cache, GRADIO_ANALYTICS_ENABLED="False")
    try:
        yield
    finally:
        _take_gradio_variables()
        os.environ.update(inherited)


def _take_gradio_variables() -> dict[str, str]:
    names = [name for name in os.environ if name.startswith("GRADIO_")]
    return {name: os.environ.pop(name) for name in names}
