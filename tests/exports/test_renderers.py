"""Exports, rendered in the programs that they are for. `pytest -s` prints the errors."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote, unquote, urlparse

import mitsuba as mi
import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from PIL import Image
from scipy import ndimage

import chromeball
from chromeball.light.camera import Camera, pixel_centres
from chromeball.light.colour import srgb_to_linear
from chromeball.light.shading import irradiance
from tests.exports.chart import AWKWARD, CAMERA, PATCHES, SUN, SUN_IRRADIANCE, chart, degrees, patch_error, white_ground
from tests.programs import chromium_page, current_bpy, node_package, program

HERE = Path(__file__).parent
RIG = {
    "size": [160, 120],
    "top": [-0.7, 1.0, -3.9],  # a black pole carries a black ball here, over white ground
    "radius": 0.25,
    "views": [{"forward": axis, "up": (0, 0, 1) if axis[1] else (0, 1, 0)} for axis in PATCHES],
    "view_fov": 40,
    "view_size": 32,
}
PHOTO = np.full((120, 160, 3), [200, 160, 120], np.uint8)
PHOTO[:30, :40] = 30, 60, 220


def moved_export(tmp_path, to, suffix, **options):
    """Under an awkward name, and in another folder than it was written to."""
    main, *_ = chromeball.export(chart(), to, tmp_path / "first" / (AWKWARD + suffix), **options)
    return Path(shutil.move(main.parent, tmp_path / "moved")) / main.name


def shadow_error(picture, lit):
    """Degrees from the sun to the line through the ball and the centre of its shadow."""
    rays = (CAMERA.rays(pixel_centres(*picture.shape[:2])) @ CAMERA.to_level().T).numpy()
    share = picture[..., 0] / lit
    shadow = ndimage.binary_opening((share > 0.15) & (share < 0.68) & (rays[..., 1] < -0.2), np.ones((4, 4)))
    reach = CAMERA.height_metres / -rays[shadow][:, 1]
    centre = np.average(rays[shadow] * reach[:, None], 0, reach**3) + np.array([0, CAMERA.height_metres, 0])
    return degrees(RIG["top"] - centre, SUN)


def check(name, views, pole):
    local = Camera(RIG["view_fov"], 1).rays(pixel_centres(RIG["view_size"], RIG["view_size"])).numpy()
    errors = []
    for view, picture in zip(RIG["views"], views, strict=True):
        axes = np.array([np.cross(view["forward"], view["up"]), view["up"], np.negative(view["forward"])])
        errors.append(patch_error(picture[..., :3], local @ axes, view["forward"]))
    white = np.abs(pole[-20:, :40, :3].mean((0, 1)) / white_ground() - 1).max()
    shadow = shadow_error(pole, white_ground()[0])
    print(f"\n{name}: chart {max(errors):.2f} degrees, shadow {shadow:.2f} degrees, white {white:.1%}")
    assert max(errors) < 2
    assert shadow < 2
    assert white < 0.05


def test_mitsuba(tmp_path):
    mi.set_variant("scalar_rgb")
    drjit = pytest.importorskip("drjit")
    drjit.set_thread_count(max(2, drjit.thread_count()))  # with one, Mitsuba waits for ever to read an EXR
    transform, main = mi.ScalarTransform4f, moved_export(tmp_path, "mitsuba", ".xml")
    scene = mi.load_file(str(main), width=RIG["size"][0], height=RIG["size"][1], spp=16)
    film = {"type": "hdrfilm", "width": RIG["view_size"], "height": RIG["view_size"]}
    views = []
    for view in RIG["views"]:
        pose = transform().look_at([0, 0, 0], view["forward"], view["up"])
        sensor = mi.load_dict({"type": "perspective", "fov": RIG["view_fov"], "to_world": pose, "film": film})
        views.append(np.array(mi.render(scene, sensor=sensor)))
    black, (x, _, z) = {"type": "diffuse", "reflectance": 0.0}, RIG["top"]
    floor = transform().rotate([1, 0, 0], -90).scale(100)
    staged = {
        "type": "scene",
        "floor": {"type": "rectangle", "to_world": floor, "bsdf": {"type": "diffuse", "reflectance": 1.0}},
        "pole": {"type": "cylinder", "p0": [x, 0, z], "p1": RIG["top"], "radius": 0.015, "bsdf": black},
        "ball": {"type": "sphere", "center": RIG["top"], "radius": RIG["radius"], "bsdf": black},
        **{f"light{index}": light for index, light in enumerate(scene.emitters())},
    }
    pole = mi.render(mi.load_dict(staged), sensor=scene.sensors()[0], integrator=scene.integrator(), spp=48)
    check("Mitsuba", views, np.array(pole))


@pytest.fixture(params=["installed", "current"])
def blender(request):
    """The start of a command that runs a script in Debian's Blender, or in the `bpy` module."""
    if request.param == "current":
        return [current_bpy()]
    return [program("blender"), "-b", "--factory-startup", "-t", "1", "--python-exit-code", "1", "--python"]


def in_blender(command, main, environment=None, **rig):
    """The six views and the pole, in Rec. 709, and some facts of the scene."""
    folder = main.parents[1]
    arguments = [*command, HERE / "rig_blender.py", "--", json.dumps(RIG | rig | {"export": str(main)})]
    environment = os.environ | (environment or {})
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    facts = json.loads((folder / "facts.json").read_text())
    renders = [oiio.ImageBuf(str(folder / f"{name}.exr")).get_pixels()[..., :3] for name in (*range(6), "pole")]
    *views, pole = (picture @ facts["to_rec709"] for picture in renders)
    return views, pole, facts


def check_backdrop(folder):
    shown = np.array(Image.open(folder / "as_exported.png").convert("RGB")).astype(float)
    for corner in (np.s_[2:25, 2:35], np.s_[-20:, :40]):  # the photo shows, the right way up, in its own colours
        assert np.abs(shown[corner].mean((0, 1)) - PHOTO[corner].mean((0, 1))).max() < 3
    assert shadow_error((shown / 255) ** 2.2, (200 / 255) ** 2.2) < 2


def test_blender_in_another_language(tmp_path, blender):
    views, pole, _ = in_blender(blender, moved_export(tmp_path, "blender", ".py", photo=PHOTO), language="de_DE")
    check("Blender", views, pole)
    check_backdrop(tmp_path)


def test_blender_with_an_aces_configuration(tmp_path, blender):
    main = moved_export(tmp_path, "blender", ".py", photo=PHOTO)
    views, pole, facts = in_blender(blender, main, {"OCIO": str(HERE / "acescg.ocio")})
    assert facts["to_rec709"][0][0] == pytest.approx(1.7, abs=0.02)
    check("Blender, ACEScg", views, pole)
    check_backdrop(tmp_path)


def test_blender_with_a_configuration_that_names_no_primaries(tmp_path, blender, shared):
    main = moved_export(tmp_path, "blender", ".py", photo=PHOTO)
    environment = os.environ | {"OCIO": str(shared / "samples" / "aces.ocio")}
    done = subprocess.run([*blender, main], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "chromeball: choose" not in done.stdout, done.stdout + done.stderr


def test_blender_s_control_turns_all_the_light_on_a_transparent_film(tmp_path, blender):
    """The light is exported 70 degrees to the right, and turned back. The start-up collection is excluded."""
    main = moved_export(tmp_path, "blender", ".py", photo=PHOTO, turn=70, transparent=True)
    views, pole, _ = in_blender(blender, main, turn=70, exclude=True)
    check("Blender, turned", views, pole)
    alpha = np.array(Image.open(tmp_path / "as_exported.png").getchannel("A")) / 255
    assert alpha[-20:, :40].mean() < 0.03 and alpha.max() == 1
    assert shadow_error(1 - alpha[..., None], 1) < 2


@pytest.mark.parametrize("up", ["y", "z"])
def test_usd_imported_into_blender(tmp_path, up):
    main, *_ = chromeball.export(chart(), "usd", tmp_path / "stage" / "a b.usda", up=up)
    views, pole, facts = in_blender([current_bpy()], main)
    check(f"USD in Blender, {up} up", views, pole)
    assert facts["lens"] == pytest.approx(31.18, abs=0.01)


def test_gltf_imported_into_blender(tmp_path):
    main, *_ = chromeball.export(chart(), "gltf", tmp_path / "scene")
    _, pole, facts = in_blender([current_bpy()], main)
    assert facts["suns"] == pytest.approx([float(SUN_IRRADIANCE.max())], rel=0.01)
    assert shadow_error(pole + 0.2 * (pole > 0.01), pole[-20:, :40, 0].mean() + 0.2) < 2


def test_three(tmp_path):
    three, main = node_package("three"), moved_export(tmp_path, "three", ".js", cube=True, photo=PHOTO)
    imports = {"three": "/three/build/three.module.js", "three/addons/": "/three/examples/jsm/"}
    (main.parent / "index.html").write_text(f'<script type="importmap">{json.dumps({"imports": imports})}</script>')
    shutil.copy(HERE / "rig_three.js", main.parent)

    def serve(route):
        path = unquote(urlparse(route.request.url).path)
        route.fulfill(path=three / path.removeprefix("/three/") if "/three/" in path else main.parent / path[1:])

    with chromium_page() as (page, outside):
        page.route("http://127.0.0.1:8000/**", serve)  # answered from files: nothing listens
        page.goto("http://127.0.0.1:8000/index.html")
        script = "async ([name, rig]) => (await import('/rig_three.js')).render(await import(name), rig)"
        result = page.evaluate(script, ["/" + quote(main.name), json.loads(json.dumps(RIG))])
    assert not outside

    def picture(values, width):
        return np.reshape(values, (-1, width, 4))[::-1]

    pole = picture(result["pole"], RIG["size"][0])
    check("three.js", [picture(view, RIG["view_size"]) for view in result["views"]], pole)
    check("three.js, cube faces", [picture(view, RIG["view_size"]) for view in result["cubeViews"]], pole)
    assert result["probeUp"] == pytest.approx(torch.pi * white_ground(), rel=0.05)
    shaded = irradiance(chart(Camera()).tensor, torch.tensor(list(PATCHES)).float(), 128).numpy() / np.pi
    np.testing.assert_allclose(result["probeLit"], shaded, atol=0.06)

    (tmp_path / "as_exported.png").write_bytes(base64.b64decode(result["composite"].partition(",")[2]))
    check_backdrop(tmp_path)
    shown = srgb_to_linear(torch.tensor(np.array(Image.open(tmp_path / "as_exported.png"))[..., :3]) / 255)
    share = (shown / srgb_to_linear(torch.tensor(PHOTO) / 255)).numpy()
    in_shadow = ndimage.binary_erosion((share[..., 0] > 0.15) & (share[..., 0] < 0.68), np.ones((3, 3)))
    ambient_share = 1 - (SUN_IRRADIANCE * SUN[1]).numpy() / (np.pi * white_ground())
    assert np.median(share[in_shadow], 0) == pytest.approx(ambient_share, abs=0.04)
