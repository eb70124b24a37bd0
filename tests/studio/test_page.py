"""The studio in Chromium, at 1280x800."""

import json
import math
import zipfile

import av
import numpy as np
import pytest
import torch
import trimesh
from huggingface_hub import constants
from PIL import Image
from playwright.sync_api import expect

import chromeball
from chromeball.files.hdr import write_hdr
from chromeball.light.frame import direction, spot
from chromeball.probe.clicks import PixelCamera
from chromeball.relighting import cost
from tests import loopback_hub
from tests.relighting.standins import sphere, with_alpha
from tests.studio.driver import Driver, endless_render, levels, workers

SIZE = (240, 180)
CAMERA = {"Lens": 60, "Pitch": -25, "Roll": 0}
SEEN = PixelCamera(chromeball.Camera(60, 4 / 3, -25), SIZE)


@pytest.fixture
def yard(tmp_path):
    """Plain ground under a strip of sky, with a patch of shade."""
    pixels = np.random.default_rng(0).normal(170, 2, (*SIZE[::-1], 3))
    pixels[:30], pixels[150:, :30] = (120, 160, 220), (70, 80, 110)
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "yard.png")
    return tmp_path / "yard.png"


@pytest.fixture
def ball(tmp_path):
    Image.fromarray(with_alpha(200, sphere(64).any(-1) * 255)).save(tmp_path / "ball.png")
    return tmp_path / "ball.png"


def stage(studio, photo, **values):
    """One grey ball under a known camera and a sun, whatever was estimated."""
    studio.drop(photo)
    studio["#kind"].get_by_text("Grey").click()
    studio["#plane"].check()
    for label, value in (CAMERA | {"Azimuth": 90, "Elevation": 45, "Softness": 0.5, "Size": 0.6} | values).items():
        studio.set(label, value)
    expect(studio["#summary"]).to_contain_text("hard key light to the right")
    studio.mark("Lit and shade", (200, 100), (10, 170))
    studio.page.mouse.click(*studio.on_screen((120, 120)))
    return studio.rest()


def pixel_of(point):
    return SEEN.pixels(torch.as_tensor(point, dtype=torch.float64)).tolist()


def test_the_shadow_follows_a_drag_and_the_preview_agrees_with_the_draft(studio, yard):
    estimate = chromeball.info(chromeball.estimate(yard, "instant", width=128))
    before = stage(studio, yard)
    foot = SEEN.ray((120, 120), "") * 1.5 / -SEEN.ray((120, 120), "")[1]
    tip = foot + torch.tensor(
        [0.3 / math.tan(math.radians(15)), 0, 0]
    )  # of a ball's shadow, with the sun 30 degrees up
    column, row = map(round, pixel_of((foot + tip) / 2))

    across, down = studio.on_screen(pixel_of(tip))
    studio.page.route("**/studio/draft", lambda route: route.abort())  # so that the preview stays
    studio.grab(".handle.shadow")
    studio.page.mouse.move(across + 4, down, steps=3)
    studio.next_frame()
    assert studio["#picture"].get_attribute("data-shows") == "preview"
    preview = studio.picture()
    studio.page.unroute("**/studio/draft")
    studio.page.mouse.move(across, down)
    studio.page.mouse.up()
    draft = studio.rest()
    assert (studio.value("Azimuth"), studio.value("Elevation")) == pytest.approx((-90, 30), abs=1)
    assert before[row, column, 0] > 150 and preview[row, column, 0] < 110 and draft[row, column, 0] < 110
    shaded = [picture[100:, 150:, 0] < 125 for picture in (preview, draft)]
    assert (shaded[0] & shaded[1]).sum() > 0.75 * (shaded[0] | shaded[1]).sum()

    probe = studio.download(lambda: studio.press("Probe"))
    assert chromeball.info(probe)["key"]["azimuth_degrees"] == pytest.approx(-90, abs=1)
    studio.press("Undo")
    assert studio.value("Azimuth") == 90
    studio.page.keyboard.press("Control+Shift+Z")
    assert studio.value("Azimuth") == pytest.approx(-90, abs=1)
    studio.press("Back to the estimate")
    assert chromeball.info(studio.download(lambda: studio.press("Probe")))["summary"] == estimate["summary"]


def test_marks_set_the_camera_and_the_sun_and_an_impossible_one_is_taken_back(studio, yard):
    studio.drop(yard)
    studio.set("Lens", 60)
    studio.mark("The horizon", (20, 30), (220, 30))
    pitch = -math.degrees(math.atan(60 / 120 * math.tan(math.radians(30))))
    studio.wait_until(lambda: studio.value("Pitch") == pytest.approx(pitch, abs=0.2))

    studio.set("Pitch", -25)
    sun, foot = direction(*torch.tensor([-60.0, 40.0]).deg2rad()), torch.tensor([-0.5, -1.5, -3])
    top = foot + torch.tensor([0, 0.7, 0])
    studio.mark("A shadow", *map(pixel_of, (foot, top, top - 0.7 * sun / sun[1])))
    expect(studio["#summary"]).to_contain_text("as corrected")
    assert (studio.value("Azimuth"), studio.value("Elevation")) == pytest.approx((-60, 40), abs=1.5)

    studio.mark("A shadow", (100, 100), (100, 150), (150, 100))
    expect(studio["#messages"]).to_contain_text("is not above the foot")
    expect(studio[".handle.mark"]).to_have_count(3)
    assert "--" not in studio["#messages"].inner_text()

    dome = studio["#dome"].bounding_box()
    studio.page.mouse.click(dome["x"] + dome["width"] * 0.72, dome["y"] + dome["height"] / 2)
    assert (studio.value("Azimuth"), studio.value("Elevation")) == pytest.approx((90, 45), abs=1.5)
    expect(studio[".handle.mark"]).to_have_count(0)


def test_files_load_wherever_they_land_and_messages_stay_beside_the_photo(studio, yard, photo, tmp_path):
    studio.drop(photo, on="#light-panel")
    expect(studio["#photo"]).to_contain_text("room.png")
    studio.drop(yard, on="#photo button >> nth=0")
    expect(studio["#photo"]).to_contain_text("yard.png")
    plain = stage(studio, yard)

    (tmp_path / "&lt;b notes.jpg").write_text("not a picture")
    studio.drop(tmp_path / "&lt;b notes.jpg", on="#guides")
    expect(studio["#messages"]).to_contain_text("&lt;b notes.jpg: not a picture")
    assert np.array_equal(studio.rest(), plain)

    post = trimesh.creation.box((0.2, 0.2, 1)).export(file_type="obj", include_normals=False)
    (tmp_path / "post.obj").write_text(f"mtllib post.mtl\nusemtl paint\n{post}")
    (tmp_path / "post.mtl").write_text("newmtl paint\nKd 1 0 1\nmap_Kd lost.png\n")
    studio.drop(tmp_path / "post.mtl", tmp_path / "post.obj", on="#guides")
    expect(studio["#messages"]).to_contain_text("post.obj: rendered without 'lost.png'")
    expect(studio["#mesh"]).to_contain_text("post.obj")
    studio.set("Size", 1)
    studio["#z-up"].check()
    picture = studio.rest()
    rows = (picture[..., ::2].min(-1) > picture[..., 1] + 40).nonzero()[0]
    foot = SEEN.ray((120, 120), "") * 1.5 / -SEEN.ray((120, 120), "")[1]
    assert rows.min() == pytest.approx(pixel_of(foot + torch.tensor([0, 1, 0]))[1], abs=5)

    frame, messages = studio["#picture"].bounding_box(), studio["#messages"].bounding_box()
    assert frame["y"] + frame["height"] <= messages["y"] and messages["y"] + messages["height"] <= 800
    overflowing = (
        "(all) => all.filter((each) => each.scrollHeight > each.clientHeight || each.scrollWidth > each.clientWidth)"
    )
    assert studio["html, aside"].evaluate_all(overflowing + ".length") == 0
    studio["#messages li"].filter(has_text="lost.png").get_by_label("Dismiss").click()
    studio.set("Spin", 20)
    studio.rest()
    expect(studio["#messages"]).to_contain_text("notes.jpg")
    expect(studio["#messages"]).not_to_contain_text("lost.png")


def test_each_download_has_its_own_row_and_is_withdrawn_when_out_of_date(studio, yard):
    draft = stage(studio, yard, Size=0.3)
    export = studio.download(lambda: studio.press("Export"))
    assert zipfile.ZipFile(export).namelist()[0] == "yard_blender.py"
    passes = zipfile.ZipFile(studio.download(lambda: studio.press("Render passes")))
    assert "yard_shadow.exr" in passes.namelist()
    assert np.abs(levels(passes.open("yard_insert.png")) - draft).mean() < 1
    expect(studio[".download a[href]"]).to_have_count(2)

    studio.set("Spin", 30)
    expect(studio["#get-passes"]).to_contain_text("Out of date")
    expect(studio[".download a[href]"]).to_have_text(["↓ yard_blender.zip"])
    studio.set("Fill", 1)
    expect(studio[".download a[href]"]).to_have_count(0)
    studio.press("Undo")
    studio.press("Undo")
    expect(studio[".download a[href]"]).to_have_count(2)


def test_a_render_holds_up_no_other_tab_and_a_new_photo_ends_it(studio, address, yard, photo, monkeypatch):
    other = Driver(studio.page.context.browser.new_page(), address)
    before = stage(other, yard)
    stage(studio, yard, Size=1.234)
    monkeypatch.setattr("chromeball.service.backend._insert", endless_render)
    studio.press("Render full size")
    expect(studio["#get-picture"]).to_contain_text("rendering")
    (renderer,) = workers()
    other.set("Azimuth", -90)
    assert np.abs(other.rest() - before).max() > 40
    other.page.close()

    studio.drop(photo)
    studio.wait_until(lambda: not renderer.is_running())
    expect(studio["#photo"]).to_contain_text("room.png")
    expect(studio["#undo"]).to_be_disabled()
    expect(studio[".download a, .download progress, number-slider.changed"]).to_have_count(0)
    assert studio.number("Size").input_value() != "1.234" and studio.picture().shape == (120, 160, 3)


def test_a_clip_shows_its_probes_frame_and_keeps_its_track(studio, tmp_path):
    blobs = np.random.default_rng(1).integers(0, 256, (30, 50, 3), dtype=np.uint8)
    wall = np.array(Image.fromarray(blobs).resize((400, 240), Image.Resampling.BICUBIC))
    with av.open(tmp_path / "pan.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 24, width=320, height=240, bit_rate=10**7)
        for left in range(0, 24, 4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(wall[:, left : left + 320].copy(), "rgb24")))
        container.mux(stream.encode())
    studio.drop(tmp_path / "pan.mp4")
    expect(studio["#messages"]).to_contain_text("one frame of the clip")
    studio.set("Strength", 1)
    archive = zipfile.ZipFile(studio.download(lambda: studio.press("Probe")))
    frames = json.loads(archive.read("pan_track.json"))["frames"]
    reference = np.argmax([np.trace(frame["rotation"]) for frame in frames])
    studio.press("A shadow")  # which hides the object
    studio.next_frame()
    assert np.abs(studio.picture() - wall[:, 4 * reference : 4 * reference + 320]).mean() < 8


def relight_tab(studio, subject, method, source):
    studio.page.get_by_role("tab", name="Relight").click()
    studio.drop(subject)
    expect(studio["#subject"]).to_contain_text(subject.name)
    studio["[name=method]"].select_option(method)
    studio["[name=source]"].select_option(source)
    if method == "ic-light":
        studio["[name=steps]"].fill("2")
        studio["[name=size]"].fill("64x64")


def relit(studio):
    studio["#relight"].click()
    return levels(studio.download(studio["#get-relit a[href]"].click))


def test_relighting_follows_the_prompt_the_strength_and_the_subject(studio, yard, ball, models, monkeypatch, tmp_path):
    monkeypatch.setattr(cost, "cpu_flops", lambda: 1e15)
    studio.drop(yard)
    expect(studio.number("Strength")).to_be_enabled()
    relight_tab(studio, ball, "ic-light", "left")
    studio["[name=prompt]"].fill("a ball")
    first = relit(studio)
    studio["[name=prompt]"].fill("a red moon")
    expect(studio["#relit-hint"]).to_contain_text("out of date")
    second = relit(studio)
    ours = chromeball.relight(ball, "a red moon", light="left", models=models, size="64x64", steps=2)
    assert np.abs(second - np.array(ours.image)).max() <= 1 < np.abs(second - first).max()

    studio["[name=source]"].select_option("photo")
    bright = relit(studio)
    studio.set("Strength", -2)
    assert not np.array_equal(relit(studio), bright)

    write_hdr(tmp_path / "normals.exr", sphere(64), ".exr")
    sun = spot(torch.tensor([1.0, 0.3, 0.3]), 10, 32)[..., None] * torch.tensor([4, 3, 2])
    chromeball.Probe(sun.numpy() + 0.05).save(tmp_path / "sun.exr")
    studio["[name=method]"].select_option("physical")
    studio["[name=source]"].select_option("panorama")
    for slot, name in {"#normals": "normals.exr", "#albedo": "ball.png", "#panorama": "sun.exr"}.items():
        studio.drop(tmp_path / name, on=slot)
        expect(studio[slot]).to_contain_text(name)
    shaded = relit(studio)
    assert shaded[32, 55, 0] > 200 > 80 > shaded[32, 8, 0]

    studio.drop(yard, on="#relit")
    expect(studio["#relit"]).to_have_attribute("data-shows", "subject")
    expect(studio["#get-relit a, #normals.filled"]).to_have_count(0)


def test_a_subject_stands_where_its_background_is_clicked(studio, yard, ball):
    relight_tab(studio, ball, "physical", "front")
    studio.drop(yard, on="#background")
    studio["[name=metres]"].fill("0.5")
    studio["#relight"].click()
    expect(studio["#relit-hint"]).to_contain_text("Click the ground")
    box = studio["#relit"].bounding_box()
    with studio.page.expect_request("**/studio/relight") as sent:
        studio.page.mouse.click(box["x"] + box["width"] / 4, box["y"] + box["height"] / 2 + box["width"] / 4)
    assert sent.value.post_data_json["choices"]["at"] == pytest.approx([60, 150], abs=1)
    assert sent.value.response().ok
    expect(studio["#relit"]).to_have_attribute("data-shows", "result")


def test_a_long_relighting_is_announced_and_stops_on_cancel_or_reload(page, ball, models, monkeypatch, tmp_path):
    others = workers()
    with (
        loopback_hub.serving(models, tmp_path / "cache", monkeypatch) as hub,
        chromeball.open_studio(method="instant") as address,
    ):
        monkeypatch.setenv("HF_ENDPOINT", constants.ENDPOINT)
        monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
        studio = Driver(page, address)

        def start():
            studio.press("Start")
            studio.wait_until(lambda: {*workers()} - {*others})
            return next(each for each in workers() if each not in others)

        relight_tab(studio, ball, "ic-light", "left")
        studio["[name=steps]"].fill("200")
        studio["[name=size]"].fill("384x384")
        studio["#relight"].click()
        expect(studio["#consent"]).to_contain_text("MB of models, once. With no GPU, it takes about")
        assert not hub.downloads and {*workers()} <= {*others}
        worker = start()
        bar = studio["progress"]
        studio.wait_until(lambda: bar.evaluate("(bar) => bar.value") > 0.301)  # past the download's share
        assert hub.downloads
        studio.press("Cancel")
        studio.wait_until(lambda: not worker.is_running(), 15)

        studio["#relight"].click()
        expect(studio["#consent p"]).not_to_contain_text("downloads")
        worker = start()
        page.reload()
        studio.wait_until(lambda: not worker.is_running(), 15)


def test_a_studio_that_stops_while_its_page_loads_says_so(studio):
    studio.page.route("**/studio/targets", lambda route: route.abort())
    try:
        studio.page.reload()
        expect(studio["#messages"]).to_contain_text("the studio has stopped")
    finally:
        studio.page.unroute("**/studio/targets")


def test_messages_speak_of_the_page(studio):
    shown = {
        "no ground; correct that with --pitch": "no ground; correct that with Pitch",
        "cannot download; run again, or pass --models DIR": "cannot download; run again",
        "a--b.jpg: is a photo; use `chromeball estimate`": "a--b.jpg: is a photo",
        "no ground; choose a place with --at X Y": "no ground; choose a place with a click on the ground",
        "--highres-scale is too large": "highres scale is too large",
    }
    reword = "async (texts) => texts.map((await import('./messages.js')).inPageWords)"
    assert studio.page.evaluate(reword, list(shown)) == list(shown.values())
