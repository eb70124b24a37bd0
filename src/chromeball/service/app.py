"""The application: its routes behind the guard, its documentation, and how failures are answered."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi_offline import FastAPIOffline

from chromeball.errors import ChromeballError
from chromeball.estimators.estimator import Estimator
from chromeball.service.backend import Backend
from chromeball.service.guard import Access, Guard
from chromeball.service.jobs import without_folders
from chromeball.service.limits import Limits
from chromeball.service.routes import WARNINGS_HEADER, router, warnings_header

_DESCRIPTION = """One ordinary photo in, its HDR lighting out.

Send files and options as `multipart/form-data`. Angles are degrees, and points are `X,Y` in pixels from the top left of
the upright photo. Warnings come as a JSON list in the header `{header}`. Nothing is kept after the answer.

A request may hold {limits.max_upload_mb:g} MB, and {limits.max_queue} may be running or waiting.
"""


@contextmanager
def open_app(estimator: Estimator, access: Access, limits: Limits) -> Iterator[FastAPI]:
    """Its files lie in a private folder, `app.state.folder`, which goes when it closes."""
    app = FastAPIOffline(
        title="chromeball",
        version=version("chromeball"),
        description=_DESCRIPTION.format(header=WARNINGS_HEADER, limits=limits),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # or the page would call on a site
        exception_handlers={ChromeballError: _explain, RequestValidationError: _explain_fields},
    )
    app.include_router(router)
    app.add_middleware(Guard, access=access, limits=limits)
    with TemporaryDirectory(prefix="chromeball-", ignore_cleanup_errors=True) as folder:
        app.state.folder = Path(folder).resolve()
        with closing(Backend(estimator, app.state.folder)) as app.state.backend:
            yield app


def open_on_documentation(app: FastAPI) -> None:
    """Sends a browser from the service's bare address to its documentation. The studio has a page of its own there."""
    app.add_route("/", lambda request: RedirectResponse("docs"), include_in_schema=False)


async def _explain(request: Request, error: ChromeballError) -> JSONResponse:
    job = getattr(request.state, "job", None)
    detail = without_folders(str(error), request.app.state.folder)
    return JSONResponse({"detail": detail}, 400, job and warnings_header(job))


async def _explain_fields(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats each value, which may be a whole file."""
    problems = [{name: problem[name] for name in ("loc", "msg", "type")} for problem in error.errors()]
    return JSONResponse({"detail": problems}, 422)
