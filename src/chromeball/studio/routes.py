"""The page, and the calls that it makes. Each is answered from its request alone, so tabs share no state."""

import io
import json
import mimetypes
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Depends, FastAPI, Header, Request, Response, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image

import chromeball
from chromeball.errors import require
from chromeball.exports.export import TARGETS
from chromeball.files.clips import is_clip
from chromeball.files.plates import read_plate
from chromeball.service.backend import Backend
from chromeball.service.jobs import Job, NewJob
from chromeball.service.routes import answer, exported, inserted, main_mesh, saved, warnings_header
from chromeball.studio.photos import LitPhoto, save_reference_frame, small_picture
from chromeball.studio.requests import Composite, Dropped, Export, Lit, Placed, Relighting, Thing
from chromeball.studio.shelf import Shelf
from chromeball.studio.sketches import balls_sketch, light_sketch, mesh_sketch

_PAGE = Path(__file__).with_name("page")
_OPEN_PHOTOS = 4


class Studio:
    """Sketches have a lane of their own, so that a drag never waits behind other work."""

    def __init__(self, backend: Backend, folder: Path) -> None:
        self.backend, self.shelf = backend, Shelf(folder)
        self.sketching = ThreadPoolExecutor(2, "sketching")
        self.drafting = ThreadPoolExecutor(1, "drafting")  # renders in two threads would lose the handler of Ctrl-C
        self.jobs = WeakValueDictionary[str, Job]()
        self.read_photo = lru_cache(_OPEN_PHOTOS)(LitPhoto.read)

    def photo(self, light: Lit) -> LitPhoto:
        return self.read_photo(self.shelf[light.photo], self.shelf[light.probe])

    def insert_options(self, placed: Placed) -> dict[str, Any]:
        """All but `at`."""
        holdout = placed.holdout and self.shelf[placed.holdout]
        thing = self.mesh(placed) if placed.kind == "mesh" else placed.kind
        return {"object": thing, "holdout": holdout, **placed.model_dump(include={"size", "spin", "up", "plane"})}

    def mesh(self, thing: Thing) -> Path:
        require(thing.mesh, "drop a mesh first")
        return self.shelf[str(thing.mesh)]

    def relight_options(self, asked: Relighting) -> dict[str, Any]:
        options = asked.choices.given() | {name: self.shelf[ticket] for name, ticket in asked.files.items()}
        if asked.light:
            options["probe"], options["strength"] = self.photo(asked.light).light_and_strength(asked.light.edits)
        return options


class _Page(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"  # or an upgrade would leave old modules beside new ones
        return response


@contextmanager
def with_studio(app: FastAPI) -> Iterator[None]:
    """Adds the page and its routes to the service."""
    app.state.studio = studio = Studio(app.state.backend, app.state.folder)
    app.include_router(router)
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and modules then do not load
    app.mount("/", _Page(directory=_PAGE, html=True))
    with studio.sketching, studio.drafting:
        yield


async def _studio(request: Request) -> Studio:
    return request.app.state.studio


TheStudio = Annotated[Studio, Depends(_studio)]


async def _named_job(job: NewJob, studio: TheStudio, chromeball_job: Annotated[str, Header()] = "") -> Job:
    """The page names a job in order to ask how far it is."""
    studio.jobs[chromeball_job] = job
    return job


PageJob = Annotated[Job, Depends(_named_job)]
router = APIRouter(prefix="/studio", include_in_schema=False)


@router.post("/targets")
async def targets() -> list[str]:
    return list(TARGETS)


@router.get("/progress/{name}")
async def progress(name: str, studio: TheStudio) -> dict[str, Any]:
    job = studio.jobs.get(name)
    return {"activity": job.activity, "done": dict(job.done)} if job else {"activity": "", "done": {}}


@router.post("/files")
async def keep_files(files: list[UploadFile], job: PageJob, studio: TheStudio) -> JSONResponse:
    """One file, or a mesh with its textures."""

    def work() -> dict[str, Any]:
        paths = job.receive_together(files)
        main = paths[0] if len(paths) == 1 else main_mesh(paths)
        return {"ticket": studio.shelf.add(main), "name": main.name, "isClip": is_clip(main)}

    return await _as_json(job, studio.backend.editing, work)


@router.post("/picture")
async def picture(asked: Dropped, job: PageJob, studio: TheStudio) -> Response:
    """Any photo, as a small picture that a browser shows."""

    def work() -> Response:
        plate = read_plate(studio.shelf[asked.file])
        return _as_picture(job, small_picture(plate), {"size": plate.size})

    return await job.run(studio.backend.editing, work)


@router.post("/estimate")
async def estimate(asked: Dropped, job: PageJob, studio: TheStudio) -> JSONResponse:
    """The tickets of the probe, and of the picture that it belongs to. For a clip, that is one of its frames."""

    def work() -> dict[str, Any]:
        photo, path = asked.file, studio.shelf[asked.file]
        probe = studio.backend.estimate(path, {})
        if probe.track:
            photo = studio.shelf.add(save_reference_frame(path, probe.track, job.new_folder()))
        ticket = studio.shelf.add(probe.save(job.new_folder() / f"{path.stem}.exr"))
        studio.read_photo(studio.shelf[photo], studio.shelf[ticket])  # here, and not in the lane of sketches
        return {"probe": ticket, "photo": photo}

    return await _as_json(job, studio.backend.estimating, work)


@router.post("/sketch/light")
async def sketch_light(asked: Lit, job: PageJob, studio: TheStudio) -> JSONResponse:
    return await _as_json(job, studio.sketching, lambda: light_sketch(studio.photo(asked).small_light(asked.edits)))


@router.post("/sketch/object")
async def sketch_object(asked: Thing, job: PageJob, studio: TheStudio) -> JSONResponse:
    if asked.kind != "mesh":
        return JSONResponse(balls_sketch(asked.kind))
    return await _as_json(job, studio.backend.editing, partial(mesh_sketch, studio.mesh(asked), asked.up))


@router.post("/draft")
async def draft(asked: Composite, job: PageJob, studio: TheStudio) -> Response:
    def work() -> Response:
        backend = studio.backend
        options = studio.insert_options(asked.object) | {"device": backend.device, "models": backend.models}
        return _as_picture(job, *studio.photo(asked.light).draft(asked.light.edits, asked.object.at, options))

    return await job.run(studio.drafting, work)


@router.post("/render")
async def render(asked: Composite, job: PageJob, studio: TheStudio) -> FileResponse:
    probe = await job.run(studio.backend.editing, lambda: studio.photo(asked.light).light(asked.light.edits))
    options = studio.insert_options(asked.object) | {"probe": probe, "at": asked.object.at, "expose": False}
    return answer(job, await inserted(job, studio.backend, studio.shelf[asked.light.photo], options, asked.passes))


@router.post("/probe")
async def edited_probe(asked: Lit, job: PageJob, studio: TheStudio) -> FileResponse:
    def work() -> Path:
        return saved(job, studio.photo(asked).light(asked.edits), studio.shelf[asked.probe].stem)

    return answer(job, await job.run(studio.backend.editing, work))


@router.post("/export")
async def export(asked: Export, job: PageJob, studio: TheStudio) -> FileResponse:
    def work() -> Path:
        probe = studio.photo(asked.light).light(asked.light.edits)
        return exported(job, {"probe": probe, "to": asked.to, "photo": studio.shelf[asked.light.photo]})

    return answer(job, await job.run(studio.backend.editing, work))


@router.post("/relight/cost")
async def relight_cost(asked: Relighting, job: PageJob, studio: TheStudio) -> JSONResponse:
    def work() -> dict[str, Any]:
        relighter = chromeball.Relighter(studio.backend.device, studio.backend.models)
        return relighter.cost(studio.shelf[asked.subject], **studio.relight_options(asked))._asdict()

    return await _as_json(job, studio.backend.editing, work)


@router.post("/relight")
async def relight(asked: Relighting, job: PageJob, studio: TheStudio) -> FileResponse:
    options = await job.run(studio.backend.editing, partial(studio.relight_options, asked))
    return answer(job, await studio.backend.relight(job, studio.shelf[asked.subject], options))


async def _as_json(job: Job, lane: ThreadPoolExecutor, work: Callable[[], Any]) -> JSONResponse:
    values = await job.run(lane, work)
    return JSONResponse(values, headers=warnings_header(job))


def _as_picture(job: Job, image: Image.Image, facts: dict[str, Any]) -> Response:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=0)
    headers = warnings_header(job) | {"Chromeball-Facts": json.dumps(facts)}
    return Response(encoded.getvalue(), media_type="image/png", headers=headers)
