"""Serves the page to this computer alone, from a folder of its own that goes when it stops."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import chromeball
from chromeball.errors import ChromeballError, cause, require, require_extra


@contextmanager
def open_studio(port: int | None = None, browser: bool = False, **settings: Any) -> Iterator[str]:
    """Runs the studio for the length of a `with` block, and gives its address. `settings` are the `Estimator`'s."""
    require_extra("the studio", "studio", "gradio")
    require(port is None or 0 < port < 65536, f"the port must be from 1 to 65535, not {port}")
    # Gradio serves whatever is in its cache, which all its programs share by default, and its variables can
    # open more folders or turn on more servers. None of that is inherited.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GRADIO_")}
    with (
        tempfile.TemporaryDirectory(prefix="chromeball-") as folder,
        patch.dict(os.environ, environment, clear=True, GRADIO_TEMP_DIR=folder, GRADIO_ANALYTICS_ENABLED="False"),
    ):
        from starlette.middleware import Middleware
        from starlette.middleware.trustedhost import TrustedHostMiddleware

        from chromeball.studio.page import THEME, build_page

        relighter = chromeball.Relighter(settings.get("device"), settings.get("models"))
        page = build_page(chromeball.Estimator(**settings), relighter, Path(folder))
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
            raise ChromeballError(
                f"the studio cannot listen ({cause(error).partition('. ')[0]}); choose another --port"
            ) from error
        try:
            yield address
        finally:
            page.close(verbose=False)
