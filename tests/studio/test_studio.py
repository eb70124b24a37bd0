"""The studio in a real browser. Screenshots are left in pytest's temporary folder."""

import io
import json
import os
import tempfile
import urllib.error
import urllib.request
import zipfile
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlparse

import numpy as np
import psutil
import pytest
import torch
import trimesh
from PIL import Image
from playwright.sync_api import expect

import chromeball
from benchmarks.relight_checkpoints import write_ic_light
from chromeball.files.hdr import write_hdr
from chromeball.light.frame import spot
from chromeball.relighting.settings import ICLightSettings
from tests.programs import chromium_page
from tests.relighting.standins import sphere, with_alpha


def fetch(address, **headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(address, headers=headers)) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, b""


def test_it_serves_only_its_own_files_and_only_this_computer(tmp_path, monkeypatch):
    secret = tmp_path / "secret.txt"
    secret.write_text("private")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRADIO_SERVER_NAME", "127.0.0.2")
    for name in ("GRADIO_ALLOWED_PATHS", "GRADIO_TEMP_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    with chromeball.open_studio(method="instant") as address:
        port, folder = urlparse(address).port, Path(os.environ["GRADIO_TEMP_DIR"])
        listening = [item.laddr for item in psutil.Process().net_connections() if item.status == "LISTEN"]
        assert [item.ip for item in listening if item.port == port] == ["127.0.0.1"]
        assert json.loads(fetch(address + "config")[1])["analytics_enabled"] is False
        assert fetch(address, Host="elsewhere.invalid")[0] == 400
        (folder / "result.txt").write_text("ours")
        assert fetch(f"{address}gradio_api/file={folder}/result.txt") == (200, b"ours")
        for path in (secret, "secret.txt", folder / os.path.relpath(secret, folder)):
            assert fetch(f"{address}gradio_api/file={path}")[0] == 403
        with pytest.raises(chromeball.ChromeballError, match="--port"), chromeball.open_studio(port, method="instant"):
            pass
    assert folder.parent == Path(tempfile.gettempdir()) and not folder.exists()
    assert os.environ["GRADIO_TEMP_DIR"] == str(tmp_path)


def test_from_a_dropped_photo_to_downloads(tmp_path, run):
    photo, bad = tmp_path / "yard.png", tmp_path / "<b>notes.jpg"
    assert run("example", "-o", photo)[0] == 0
    bad.write_text("not a picture")
    expect.set_options(timeout=90_000)
    with chromium_page() as (page, outside), chromeball.open_studio(method="instant") as address:

        def picture(name):
            return np.array(Image.open(io.BytesIO(fetch(page.locator(f"#{name} img").get_attribute("src"))[1]))) / 1.0

        def after(action, *names):
            """The pictures once an action has changed them."""
            sources = [page.locator(f"#{name} img").get_attribute("src") for name in names]
            action()
            for name, source in zip(names, sources, strict=True):
                expect(page.locator(f"#{name} img")).not_to_have_attribute("src", source)
            return [picture(name) for name in names]

        def download(button, suffix):
            page.get_by_role("button", name=button, exact=True).click()
            link = page.locator(f"#result a[download$='{suffix}']")
            expect(link).to_be_attached()
            return io.BytesIO(fetch(link.get_attribute("href"))[1])

        page.goto(address)
        page.locator("#photo input[type=file]").set_input_files(bad)
        expect(page.get_by_text("notes.jpg: not a picture in a known format")).to_be_visible()
        page.screenshot(path=tmp_path / "bad.png", animations="disabled")

        expect(page.locator("#photo").get_by_text("Drop File Here")).to_be_visible()
        page.locator("#photo input[type=file]").set_input_files(photo)
        expect(page.locator("#balls img")).to_be_visible()
        scene, plain = page.locator("#scene img"), np.array(Image.open(photo).resize(picture("scene").shape[1::-1]))
        while np.abs(picture("scene") - plain).max() < 100:
            after(lambda: None, "scene")

        box = scene.bounding_box()
        (placed,) = after(lambda: scene.click(position={"x": 0.35 * box["width"], "y": 0.9 * box["height"]}), "scene")
        rows, columns = (np.abs(placed - plain).max(-1) > 60).nonzero()
        assert np.median(columns) < 0.45 * plain.shape[1] and np.median(rows) > 0.7 * plain.shape[0]

        first = picture("balls")
        turned, _ = after(lambda: page.get_by_label("number input for Turn").fill("120"), "balls", "scene")
        assert np.abs(turned - first).mean() > 2
        dimmed, _ = after(lambda: page.get_by_label("number input for Strength").fill("-1"), "balls", "scene")
        assert dimmed.mean() < turned.mean() - 2

        assert sorted(zipfile.ZipFile(download("Export", ".zip")).namelist()) == [
            "yard_blender.py",
            "yard_blender_ambient.exr",
            "yard_blender_backdrop.png",
        ]
        assert Image.open(download("Render full size", ".png")).size == Image.open(photo).size
        page.screenshot(path=tmp_path / "studio.png", animations="disabled")

        cube = trimesh.creation.box()
        cube.visual.vertex_colors = [255, 0, 255, 255]
        cube.export(tmp_path / "cube.glb")
        page.get_by_label("Object").click()
        page.get_by_role("option", name="mesh file").click()
        (meshed,) = after(lambda: page.locator("#mesh input").set_input_files(tmp_path / "cube.glb"), "scene")
        assert (meshed[..., ::2].min(-1) > meshed[..., 1] + 40).mean() > 0.01

        page.get_by_label("number input for Camera pitch").fill("60")
        expect(page.get_by_text("above the horizon").first).to_be_visible()
    assert not outside


def test_relighting_by_prompt_and_by_shading(tmp_path):
    normals = sphere(256)
    Image.fromarray(with_alpha(200, normals.any(-1) * 255)).save(tmp_path / "ball.png")
    write_hdr(tmp_path / "normals.exr", normals, ".exr")
    sun = spot(torch.tensor([1.0, 0.3, 0.3]), 10, 32)[..., None] * torch.tensor([4, 3, 2])
    chromeball.Probe(sun.numpy() + 0.05).save(tmp_path / "sun.exr")
    models = write_ic_light(tmp_path / "models", tiny=True)
    expect.set_options(timeout=90_000)
    with (
        patch.object(ICLightSettings, "sizes", return_value=((64, 64), (64, 64))),
        chromium_page() as (page, outside),
        chromeball.open_studio(method="instant", models=models) as address,
    ):

        def drop(name, file):
            page.locator(f"#{name} input[type=file]").set_input_files(tmp_path / file)
            expect(page.locator(f"#{name} a[download]")).to_be_attached()

        def choose(label, option):
            page.get_by_label(label).click()
            page.get_by_role("option", name=option, exact=True).click()

        def relight(earlier=""):
            page.locator("#relight").click()
            link = page.locator("#relit-file a[download='ball_relit.png']")
            expect(link).not_to_have_attribute("href", earlier)
            return link.get_attribute("href"), np.array(Image.open(io.BytesIO(fetch(link.get_attribute("href"))[1])))

        page.goto(address)
        page.get_by_role("tab", name="Relight").click()
        page.locator("#relight").click()
        expect(page.get_by_text("drop a subject first")).to_be_visible()
        drop("subject", "ball.png")
        expect(page.locator("#relit img")).to_be_visible()
        page.get_by_label("Prompt").fill("a ball")
        choose("Light from", "left")
        link, drawn = relight()
        assert np.array_equal(
            drawn, chromeball.relight(tmp_path / "ball.png", "a ball", light="left", models=models).pixels
        )

        choose("Method", "physical")
        for name, file in {"normals": "normals.exr", "albedo": "ball.png", "panorama": "sun.exr"}.items():
            drop(name, file)
        page.get_by_label("Cut out").check()
        _, shaded = relight(link)
        page.screenshot(path=tmp_path / "relight.png", animations="disabled")
        assert shaded[0, 0, 3] == 0 and shaded[128, 220, 0] > 200 > 80 > shaded[128, 30, 0]
    assert not outside
