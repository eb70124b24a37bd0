"""One route for each call of the Python API. Files come as uploads, and the result is the answer's body."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from starlette.datastructures import UploadFile

import chromeball
from chromeball.errors import require
from chromeball.insertion.meshes.reading import MESH_SUFFIXES
from chromeball.probe.edits import EDIT_NAMES
from chromeball.probe.probe import Probe
from chromeball.probe.track import track_path
from chromeball.service.backend import Backend, zipped
from chromeball.service.forms import EditForm, EstimateForm, ExportForm, InfoForm, InsertForm, RelightForm
from chromeball.service.jobs import Job, NewJob, without_folders

WARNINGS_HEADER = "Chromeball-Warnings"
_MOST_WARNINGS, _LONGEST_WARNING = 8, 400
_EXR, _PNG, _ZIP = "image/x-exr", "image/png", "application/zip"
_MEDIA_TYPES = {".exr": _EXR, ".png": _PNG, ".zip": _ZIP}


async def _backend(request: Request) -> Backend:
    return request.app.state.backend


TheBackend = Annotated[Backend, Depends(_backend)]
router = APIRouter(
    dependencies=[Depends(HTTPBearer(auto_error=False))],  # for the documentation's page; the guard checks it
    responses={
        400: {"description": "A file or an option cannot be used. `detail` says why."},
        401: {"description": "The token is missing or wrong."},
        413: {"description": "The upload is too large."},
        503: {"description": "The queue is full."},
    },
)


def _answers_with(*media_types: str) -> dict[str, Any]:
    content = {name: {"schema": {"type": "string", "format": "binary"}} for name in media_types}
    return {"response_class": FileResponse, "responses": {200: {"content": content}}}


@router.post("/estimate", **_answers_with(_EXR, _ZIP))
async def estimate(form: Annotated[EstimateForm, File()], job: NewJob, backend: TheBackend) -> FileResponse:
    """The light in a photo, as a probe: an EXR panorama with its camera and key light in its header.

    A clip gives a ZIP of its first shot's probe and track.
    """
    edits = form.edits()

    def work() -> Path:
        photo = job.receive(form.photo)
        return saved(job, backend.estimate(photo, edits), photo.stem)

    return answer(job, await job.run(backend.estimating, work))


@router.post("/edit", **_answers_with(_EXR))
async def edit(form: Annotated[EditForm, File()], job: NewJob, backend: TheBackend) -> FileResponse:
    """A probe or panorama with its light or camera corrected."""

    def work() -> Path:
        options = _received(job, form.given())
        output = job.new_folder() / f"{options['probe'].stem}.exr"
        chromeball.edit(output=output, **options)
        return output

    return answer(job, await job.run(backend.editing, work))


@router.post("/info")
async def info(form: Annotated[InfoForm, File()], job: NewJob, backend: TheBackend) -> JSONResponse:
    """A probe's key light, camera, sources and edits."""
    values = await job.run(backend.editing, lambda: chromeball.info(job.receive(form.probe)))
    return JSONResponse(values, headers=warnings_header(job))


@router.post("/export", **_answers_with(_ZIP))
async def export(form: Annotated[ExportForm, File()], job: NewJob, backend: TheBackend) -> FileResponse:
    """A ZIP of a probe's lights, map and camera for another program, with the main file first."""

    def work() -> Path:
        options = _received(job, form.given())
        if track := options.pop("track", None):
            track.rename(track_path(options["probe"]))
        return exported(job, options)

    return answer(job, await job.run(backend.editing, work))


@router.post("/insert", **_answers_with(_PNG, _EXR, _ZIP))
async def insert(form: Annotated[InsertForm, File()], job: NewJob, backend: TheBackend) -> FileResponse:
    """The photo with an object standing in it: a PNG, or an EXR if the photo is linear."""
    edits = form.edits()
    others = form.given(lambda name: name not in (*EDIT_NAMES, "mesh", "passes"))
    options = await job.run(backend.editing, partial(_received, job, others))
    photo = options.pop("photo")
    if form.mesh:
        options["object"] = main_mesh(await job.run(backend.editing, partial(job.receive_together, form.mesh)))
    if form.probe is None:
        lens = {"fov": edits.get("fov")}
        options["probe"] = await job.run(backend.estimating, partial(backend.estimate, photo, lens))
    return answer(job, await inserted(job, backend, photo, options | edits, form.passes))


@router.post("/relight", **_answers_with(_PNG, _EXR))
async def relight(form: Annotated[RelightForm, File()], job: NewJob, backend: TheBackend) -> FileResponse:
    """The subject in new light: a PNG, or an EXR if the subject is linear."""
    options = await job.run(backend.editing, partial(_received, job, form.given()))
    return answer(job, await backend.relight(job, options.pop("subject"), options))


def saved(job: Job, probe: Probe, stem: str) -> Path:
    """The probe's file, or for a clip's, an archive of it and its track."""
    path = probe.save(job.new_folder() / f"{stem}.exr")
    return zipped([path, track_path(path)], path.with_suffix(".zip")) if probe.track else path


def exported(job: Job, options: Mapping[str, Any]) -> Path:
    """As one archive. `options` are `chromeball.export`'s."""
    files = chromeball.export(output=job.new_folder(), **options)
    return zipped(files, job.new_folder() / f"{files[0].stem}.zip")


async def inserted(job: Job, backend: Backend, photo: Path, options: Mapping[str, Any], passes: bool) -> Path:
    """The picture, or an archive of it and its passes."""
    if not passes:
        return await backend.insert(job, photo, options)
    folder = job.new_folder()
    picture = await backend.insert(job, photo, {**options, "passes": folder})
    files = [picture, *sorted(folder.glob("*.exr"))]
    return await job.run(backend.editing, partial(zipped, files, job.new_folder() / f"{photo.stem}_passes.zip"))


def main_mesh(files: Sequence[Path]) -> Path:
    meshes = [path for path in files if path.suffix.lower() in MESH_SUFFIXES]
    require(len(meshes) == 1, f"give one mesh ({', '.join(MESH_SUFFIXES)}) with its textures, not {len(meshes)}")
    return meshes[0]


def answer(job: Job, path: Path) -> FileResponse:
    return FileResponse(path, filename=path.name, media_type=_MEDIA_TYPES[path.suffix], headers=warnings_header(job))


def warnings_header(job: Job) -> dict[str, str]:
    """A JSON list, short enough for any client's limit on headers."""
    warnings = [without_folders(text, job.folder.parent)[:_LONGEST_WARNING] for text in job.warnings[:_MOST_WARNINGS]]
    return {WARNINGS_HEADER: json.dumps(warnings)} if warnings else {}


def _received(job: Job, options: Mapping[str, Any]) -> dict[str, Any]:
    """With each upload as a file in the job's folder."""
    return {name: job.receive(value) if isinstance(value, UploadFile) else value for name, value in options.items()}
