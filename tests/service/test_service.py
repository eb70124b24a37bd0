"""The service on a real socket, against the Python API."""

import io
import json
import os
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from urllib.parse import urlparse

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image

import chromeball
from chromeball.files.hdr import write_hdr
from chromeball.progress import watcher
from chromeball.service.jobs import Cancelled, safe_name
from chromeball.service.worker import WorkerProcess
from tests.programs import chromium_page
from tests.relighting.standins import sphere, with_alpha


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="module")
def client(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(root))
        service = chromeball.open_service(method="instant", width=128, max_upload_mb=2)
        with service as address, httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
            patch.undo()
            yield client
    assert not list(root.glob("chromeball-*"))


def post(client, route, data=None, **files):
    return client.post(route, data=data, files={name: (path.name, path.read_bytes()) for name, path in files.items()})


def saved(response, path):
    assert response.status_code == 200, response.text
    path.write_bytes(response.content)
    return path


@pytest.fixture
def probe(client, photo):
    return saved(post(client, "/estimate", {"pitch": -30}, photo=photo), photo.with_suffix(".exr"))


def test_an_estimate_is_the_librarys_and_nothing_is_kept(client, photo, probe, root):
    ours, served = chromeball.estimate(photo, "instant", width=128, pitch=-30), chromeball.Probe.load(probe)
    np.testing.assert_allclose(served.radiance, ours.radiance, rtol=1e-3, atol=1e-4)
    assert served.record.source == "room.png" and served.camera == ours.camera
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: post(client, "/estimate", {"pitch": -30}, photo=photo), range(4)))
    for answer in answers:
        assert np.array_equal(chromeball.Probe.load(saved(answer, probe)).radiance, served.radiance)
    time.sleep(0.3)  # a job's folder goes after its answer
    assert not list(root.glob("chromeball-*/**/room.*"))


def test_edits_are_spelled_as_on_the_command_line_and_can_be_undone(client, probe, tmp_path):
    edited = saved(post(client, "/edit", {"key": "-120,55", "key_size": 2}, probe=probe), tmp_path / "edited.exr")
    key = post(client, "/info", probe=edited).json()["key"]
    assert (key["azimuth_degrees"], key["elevation_degrees"]) == pytest.approx((-120, 55), abs=0.01)
    undone = saved(post(client, "/edit", {"undo": True}, probe=edited), tmp_path / "undone.exr")
    assert np.array_equal(chromeball.Probe.load(undone).radiance, chromeball.Probe.load(probe).radiance)

    shadows = ["80,100 80,60 120,100", "60,90 59,60 90,90"]
    marked = saved(post(client, "/edit", {"shadow": shadows}, probe=probe), tmp_path / "marked.exr")
    assert chromeball.info(marked)["edits"][-1]["shadow"][1] == [[60, 90], [59, 60], [90, 90]]


def test_an_export_is_an_archive(client, photo, probe):
    response = post(client, "/export", {"to": "blender"}, probe=probe, photo=photo)
    assert 'filename="room_blender.zip"' in response.headers["Content-Disposition"]
    names = zipfile.ZipFile(io.BytesIO(response.content)).namelist()
    assert names == ["room_blender.py", "room_blender_ambient.exr", "room_blender_backdrop.png"]


def test_a_mesh_is_inserted_with_its_material_and_its_warnings_come_back(client, photo):
    mesh = b"mtllib a.mtl\nusemtl m\nv -1 0 0\nv 1 0 0\nv 0 2 0\nf 1 2 3\n"
    material = b"newmtl m\nKd 1 0 0\nmap_Kd lost.png\n"
    files = [("photo", ("room.png", photo.read_bytes())), ("mesh", ("a.mtl", material)), ("mesh", ("a.obj", mesh))]
    response = client.post("/insert", files=files, data={"pitch": -30, "at": "80,100", "quality": "draft", "passes": 1})
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    red, green, _ = Image.open(archive.open("room_insert.png")).getpixel((80, 92))
    assert red > 2 * green and "room_shadow.exr" in archive.namelist()
    assert json.loads(response.headers["Chromeball-Warnings"])[0].startswith("a.obj: rendered without 'lost.png'")


def test_relighting_is_the_librarys(client, probe, tmp_path):
    normals, ball = sphere(64), tmp_path / "ball.png"
    Image.fromarray(with_alpha(200, normals.any(-1) * 255)).save(ball)
    write_hdr(tmp_path / "normals.exr", normals, ".exr")
    files = {"probe": probe, "normals": tmp_path / "normals.exr", "albedo": ball}
    response = post(client, "/relight", {"method": "physical", "turn": 40}, subject=ball, **files)
    ours = chromeball.relight(ball, method="physical", turn=40, **files)
    assert np.abs(np.array(Image.open(io.BytesIO(response.content)), int) - np.array(ours.image)).max() <= 1


def test_it_takes_uploads_and_never_a_path(client, photo, probe):
    assert client.post("/estimate", data={"photo": str(photo)}).status_code == 422
    for route, field in [("/insert", "object"), ("/insert", "probe"), ("/insert", "passes"), ("/estimate", "output")]:
        assert post(client, route, {field: str(probe)}, photo=photo).status_code == 422
    for field in ("checkpoint", "background", "base", "models"):
        assert post(client, "/relight", {field: str(photo)}, subject=photo).status_code == 422


def test_bad_input_is_answered_with_its_cause(client, photo, probe):
    response = client.post("/estimate", files={"photo": ("../notes.jpg", b"text")})
    assert response.status_code == 400 and response.json()["detail"].startswith("notes.jpg: not a picture")
    assert "above 0" in post(client, "/edit", {"strength": 0}, probe=probe).json()["detail"]
    assert "2 numbers" in post(client, "/edit", {"key": "3"}, probe=probe).json()["detail"][0]["msg"]
    assert client.post("/estimate", files={"photo": ("big.jpg", bytes(2_100_000))}).status_code == 413


@pytest.mark.parametrize(
    ("sent", "kept"),
    [("../../a.jpg", "a.jpg"), (r"C:\b\é 1.jpg", "é 1.jpg"), ("..", "upload"), ("a<UDIM>\0.exr", "a_UDIM__.exr")],
)
def test_an_uploads_name_names_no_other_place(sent, kept):
    assert safe_name(sent) == kept
    assert len(safe_name("é" * 300 + sent).encode()) < 150


def test_its_documentation_is_complete_and_local(client):
    document = client.get("/openapi.json").json()
    assert {*document["paths"]} >= {"/estimate", "/edit", "/export", "/insert", "/relight"}
    for name, schema in document["components"]["schemas"].items():
        assert not name.endswith("Form") or all(each["description"] for each in schema["properties"].values())
    page = client.get("/docs").text
    assert "swagger-ui-bundle.js" in page and "https://" not in page


def test_the_address_that_it_prints_leads_to_its_documentation(client):
    answer = client.get("/", follow_redirects=True)
    assert (answer.status_code, answer.url.path) == (200, "/docs")


@pytest.mark.parametrize("sent", ["nul", "CON.jpg", "com1 .tar.gz", "lpt\N{SUPERSCRIPT TWO}.png", "CONOUT$"])
def test_an_upload_is_not_named_as_a_device_of_windows(sent):
    assert safe_name(sent) == f"_{sent}"
    assert safe_name(f"i{sent}") == f"i{sent}"


def test_its_page_can_be_tried_with_only_a_photo_filled_in(client, photo):
    with chromium_page() as (page, outside):
        page.goto(f"{client.base_url}docs")
        page.locator("[data-path='/estimate']").click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("[data-property-name=photo] input[type=file]").set_input_files(photo)
        with page.expect_response("**/estimate") as answered:
            page.get_by_role("button", name="Execute").click()
        assert answered.value.status == 200
    assert not outside


def test_it_listens_on_the_loopback_and_names_a_port_in_use(client, run):
    port = urlparse(str(client.base_url)).port
    sockets = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [each.ip for each in sockets if each.port == port] == ["127.0.0.1"]
    status, _, messages = run("serve", "--port", port, "--method", "instant")
    assert status == 1 and "choose another --port" in messages


def test_a_worker_stays_warm_until_it_is_cancelled_or_dies(tmp_path: Path):
    def cancel(activity, amount):
        raise Cancelled

    worker = WorkerProcess(tmp_path)
    first = worker(os.getpid)
    assert worker(os.getpid) == first
    watching = watcher.set(cancel)
    with pytest.raises(Cancelled):
        worker(partial(time.sleep, 30))
    watcher.reset(watching)
    assert not psutil.pid_exists(first)
    with pytest.raises(chromeball.ChromeballError, match="ended abruptly"):
        worker(partial(os._exit, 1))
    assert worker(os.getpid) != first
    worker.stop()
    assert not list(tmp_path.iterdir())
