import json
import math
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from pxr import Gf, Usd, UsdGeom, UsdLux
from scipy.spatial.transform import Rotation

import chromeball
from chromeball import Camera, ChromeballError, Probe
from chromeball.exports.export import TARGETS
from chromeball.files.hashes import content_hash
from chromeball.files.hdr import read_hdr
from chromeball.files.marks import is_output
from chromeball.light.frame import energy
from chromeball.light.harmonics import sh_irradiance
from chromeball.probe.record import Record
from tests.exports.chart import AWKWARD, CAMERA, PATCHES, SUN, SUN_IRRADIANCE, chart, degrees, patch_error
from tests.programs import node_package, program

RIGHT, UP, BACK = CAMERA.to_level().numpy().T
# From each program's own source: our axes in its frame, and the direction of a map's column (t radians off centre).
SAME, Z_UP = np.eye(3), np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
UNITY, UNREAL = np.diag([1, 1, -1]), np.array([[0, 0, -1], [1, 0, 0], [0, 1, 0]])
FRAMES = {
    ("json", "y"): (SAME, lambda t, level, up: (level * np.sin(t), up, -level * np.cos(t))),
    ("gltf", "y"): (SAME, lambda t, level, up: (level * np.cos(t), up, level * np.sin(t))),
    ("usd", "y"): (SAME, lambda t, level, up: (-level * np.sin(t), up, level * np.cos(t))),
    ("usd", "z"): (Z_UP, lambda t, level, up: (-level * np.sin(t), -level * np.cos(t), up)),
    ("unity", "y"): (UNITY, lambda t, level, up: (level * np.cos(t), up, -level * np.sin(t))),
    ("unreal", "y"): (UNREAL, lambda t, level, up: (level * np.sin(t), -level * np.cos(t), up)),
}


def exported(tmp_path, to, probe=None):
    return json.loads(chromeball.export(probe or chart(), to, tmp_path)[0].read_text())


@pytest.mark.parametrize(("to", "up"), FRAMES)
def test_maps_follow_each_program_s_formula(tmp_path, to, up):
    axes, formula = FRAMES[to, up]
    radiance = read_hdr(chromeball.export(chart(), to, tmp_path, up=up)[1]).numpy()
    around, polar = np.meshgrid((np.arange(256) + 0.5) / 128 * np.pi - np.pi, (np.arange(128) + 0.5) / 128 * np.pi)
    rays = np.stack(formula(around, np.sin(polar), np.cos(polar)), -1) @ axes
    assert max(patch_error(radiance, rays, axis) for axis in PATCHES) < 1
    assert radiance.max() < 1, "the sun is a light, so it must not be in the map too"


@pytest.mark.parametrize(("to", "axes"), [("json", SAME), ("unity", UNITY), ("unreal", UNREAL)])
def test_json_is_in_the_frame_that_it_names(tmp_path, to, axes):
    document = exported(tmp_path, to)
    assert (document["version"], document["source"]["name"]) == (1, AWKWARD + ".jpg")
    assert document["frame"]["handedness"] == ("right" if to == "json" else "left")
    assert "XYZ"[np.argmax(axes @ [0, 1, 0])] == document["frame"]["up"][1]
    (light,) = document["lights"]
    assert np.linalg.norm(light["direction"]) == pytest.approx(1)
    assert degrees(light["direction"], axes @ SUN.numpy()) < 0.5
    assert light["irradiance"] == pytest.approx(SUN_IRRADIANCE.tolist(), rel=0.01)
    assert degrees(document["camera"]["forward"], axes @ -BACK) < 0.01
    normal = torch.tensor([light["direction"]])
    gained = sh_irradiance(torch.tensor(document["sh_total"]) - torch.tensor(document["sh"]), normal)
    assert gained[0].tolist() == pytest.approx(light["irradiance"], rel=0.08)


def test_unity_s_angles_point_its_light_and_camera(tmp_path):
    document = exported(tmp_path, "unity")
    light, camera = (
        Rotation.from_euler("zxy", np.roll(item["unity"]["rotation"], 1), degrees=True)  # about Z, then X, then Y
        for item in (document["lights"][0], document["camera"])
    )
    assert degrees(light.apply([0, 0, 1]), UNITY @ -SUN.numpy()) < 0.5
    np.testing.assert_allclose(camera.as_matrix().T, [UNITY @ axis for axis in (RIGHT, UP, -BACK)], atol=1e-4)


@pytest.mark.parametrize("strength", [0.3, 20])
def test_unity_s_two_intensities_give_the_same_light(tmp_path, strength):
    def linear(gamma):
        return np.where(gamma < 1, ((gamma + 0.055) / 1.055) ** 2.4, gamma**2.2)

    (light,) = exported(tmp_path, "unity", chromeball.adjust(chart(), strength=strength))["lights"]
    universal, built_in = light["unity"], light["unity"]["built_in"]
    colours = [np.frombuffer(bytes.fromhex(each["color"]), np.uint8) / 255 for each in (universal, built_in)]
    expected = strength * SUN_IRRADIANCE.numpy() / np.pi
    assert linear(colours[0]) * universal["intensity"] == pytest.approx(expected, rel=0.02)
    assert linear(colours[1] * built_in["intensity"]) == pytest.approx(expected, rel=0.02)


def test_unreal_s_angles_point_its_light_and_camera(tmp_path):
    document = exported(tmp_path, "unreal")
    assert document["unreal_sky_light"]["lower_hemisphere_is_solid_color"] is False
    light, camera = (
        Rotation.from_euler("xyz", [-turn["roll"], -turn["pitch"], turn["yaw"]], degrees=True)
        for turn in (item["unreal"]["rotation"] for item in (document["lights"][0], document["camera"]))
    )
    assert degrees(light.apply([1, 0, 0]), UNREAL @ -SUN.numpy()) < 0.5
    np.testing.assert_allclose(camera.as_matrix().T, [UNREAL @ axis for axis in (-BACK, RIGHT, UP)], atol=1e-4)


@pytest.mark.parametrize(("up", "axes"), [("y", SAME), ("z", Z_UP)])
def test_usd_opens(tmp_path, up, axes):
    name = AWKWARD.replace("\\", "")  # USD takes a backslash in a stage's own name for a folder
    main, ambient = chromeball.export(chart(), "usd", tmp_path / f"{name}.usda", up=up)
    stage = Usd.Stage.Open(str(main))
    assert UsdGeom.GetStageUpAxis(stage) == up.upper()
    dome = UsdLux.DomeLight(stage.GetPrimAtPath("/Lighting/Ambient"))
    np.testing.assert_allclose(np.array(dome.ComputeLocalToWorldTransform(0))[:3, :3].T, axes, atol=1e-6)
    texture = dome.GetTextureFileAttr().Get()
    assert (texture.path, texture.resolvedPath) == (f"./{ambient.name}", str(ambient))
    sun = UsdLux.DistantLight.Get(stage, "/Lighting/Key1")
    assert degrees(sun.ComputeLocalToWorldTransform(0).TransformDir(Gf.Vec3d(0, 0, 1)), axes @ SUN.numpy()) < 0.5
    received = np.array(sun.GetColorAttr().Get()) * sun.GetIntensityAttr().Get()
    assert sun.GetNormalizeAttr().Get() and received == pytest.approx(SUN_IRRADIANCE.numpy(), rel=0.01)
    camera = UsdGeom.Camera.Get(stage, "/Lighting/Camera").GetCamera(0)
    assert (camera.GetFieldOfView(Gf.Camera.FOVHorizontal), camera.aspectRatio) == pytest.approx((60, 4 / 3))
    millimetres = Gf.Camera.FOCAL_LENGTH_UNIT * UsdGeom.GetStageMetersPerUnit(stage) * 1000
    assert camera.focalLength * millimetres == pytest.approx(31.18, abs=0.01)
    assert degrees(camera.frustum.ComputeViewDirection(), axes @ -BACK) < 0.01
    assert degrees(camera.frustum.ComputeUpVector(), axes @ UP) < 0.01
    assert list(camera.frustum.position) == pytest.approx(axes @ [0, 1.7, 0])


def test_gltf_passes_the_khronos_validator(tmp_path):
    script = """const [validator, ...paths] = process.argv.slice(1);
        Promise.all(paths.map((path) => require(validator).validateBytes(new Uint8Array(fs.readFileSync(path)))))
            .then((reports) => console.log(JSON.stringify(reports.map((report) => report.issues.messages))));"""
    paths = [chromeball.export(chart(), "gltf", tmp_path / f"{count}.gltf", max_lights=count)[0] for count in (0, 4)]
    report = subprocess.check_output([program("node"), "-e", script, node_package("gltf-validator"), *paths])
    assert json.loads(report) == [[], []]


def test_gltf_points_its_light_and_camera(tmp_path):
    document = exported(tmp_path, "gltf")
    camera, sun = (np.reshape(node["matrix"], (4, 4))[:, :3] for node in document["nodes"])
    np.testing.assert_allclose(camera, [RIGHT, UP, BACK, [0, 1.7, 0]], atol=1e-5)
    assert math.tan(document["cameras"][0]["perspective"]["yfov"] / 2) == pytest.approx(0.75 * math.tan(math.pi / 6))
    assert degrees(sun[2], SUN) < 0.5
    (light,) = document["extensions"]["KHR_lights_punctual"]["lights"]
    assert np.multiply(light["color"], light["intensity"]) == pytest.approx(SUN_IRRADIANCE.numpy(), rel=0.01)
    assert (tmp_path / document["scenes"][0]["extras"]["ambient_map"]).is_file()


@pytest.mark.parametrize("to", TARGETS)
def test_another_export_moves_aside_with_its_map_and_an_edited_one_is_kept(tmp_path, to):
    probe = chromeball.resize(chart(), 16)
    main, ambient = chromeball.export(probe, to, tmp_path)
    assert is_output(main) and is_output(ambient) and str(tmp_path) not in main.read_text()
    assert chromeball.export(probe, to, tmp_path) == [main, ambient]
    first_map = ambient.read_bytes()
    chromeball.export(chart(source="other.jpg"), to, main)
    (moved_map,) = tmp_path.glob(f"*.old1*{ambient.suffix}")
    assert moved_map.read_bytes() == first_map
    assert moved_map.name.partition("é")[2] in main.with_stem(f"{main.stem}.old1").read_text()
    for path in (main, ambient):
        for content, message in ((path.read_bytes() + b"\n", "was edited"), (b"mine", "not chromeball's")):
            path.write_bytes(content)
            with pytest.raises(ChromeballError, match=message):
                chromeball.export(probe, to, tmp_path)
            assert path.read_bytes() == content
        chromeball.export(probe, to, tmp_path, force=True)


def test_the_command_finds_the_photo_and_shares_a_folder_among_targets(tmp_path, run):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 30), "red").save(tmp_path / "room.jpg", exif=exif)
    record = Record("room.jpg", content_hash(tmp_path / "room.jpg"), "test")
    Probe(np.ones((9, 18, 3)), Camera(aspect=3 / 4), record).save(tmp_path / "room.exr")
    written = []
    for to in TARGETS:
        status, output, _ = run("export", tmp_path / "room.exr", "--to", to, "--cube")
        assert status == 0
        written += output.splitlines()
    assert len(written) == len(set(written)) == len(list(tmp_path.iterdir())) - 2 == 8 * 8 + 2
    assert Image.open(tmp_path / "room_blender_backdrop.png").size == (30, 40)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "maya"}, "choose from json"),
        ({"to": "gltf", "output": "scene.glb"}, "is a .gltf file"),
        ({"to": "three", "up": "z"}, "only usd"),
        ({"to": "usd", "transparent": True}, "only blender"),
        ({"to": "json", "width": 30}, "multiple of 4"),
        ({"to": "json", "width": 10**6}, "up to 16384"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ChromeballError, match=message):
        chromeball.export(chart(), **options)
    assert not list(tmp_path.iterdir())


def test_three_s_map_is_small_even_for_noise_and_keeps_its_light(tmp_path):
    noise = Probe(np.random.default_rng(0).lognormal(size=(512, 1024, 3)))
    for name, probe in {"noise": noise, "chart": chart()}.items():
        _, small = chromeball.export(probe, "three", tmp_path / f"{name}.js")
        _, exact = chromeball.export(probe, "three", tmp_path / "exact.js", width=2 * len(probe.radiance))
        assert small.stat().st_size < 100_000
        assert energy(read_hdr(small)).tolist() == pytest.approx(energy(read_hdr(exact)).tolist(), rel=0.01)


def test_three_s_backdrop_is_web_sized_and_tells_nothing_of_the_photo(tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "private"
    Image.new("RGB", (2400, 1800), "red").save(tmp_path / "room.jpg", exif=exif, comment="private")
    *_, backdrop = chromeball.export(chart(), "three", tmp_path / "room.js", photo=tmp_path / "room.jpg")
    assert Image.open(backdrop).size == (2048, 1536)
    assert b"private" not in backdrop.read_bytes()


def test_an_enlarged_map_keeps_its_light(tmp_path):
    small, large = (
        chromeball.export(chart(), "json", tmp_path / f"{width}.json", width=width) for width in (256, 2052)
    )
    radiance = read_hdr(large[1])
    assert radiance.shape[1] == 2052
    assert energy(radiance).tolist() == pytest.approx(energy(read_hdr(small[1])).tolist(), rel=0.005)


def test_a_map_too_large_for_the_memory_is_refused_in_one_line(tmp_path, monkeypatch, run):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2e9))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
    chart().save(tmp_path / "a.exr")
    status, _, messages = run("export", tmp_path / "a.exr", "--width", 16384)
    assert status and messages.count("\n") == 1 and "out of memory" in messages and "--width" in messages


def test_a_failed_allocation_is_explained_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("chromeball.exports.export.write_hdr", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(ChromeballError, match="out of memory; give a smaller --width"):
        chromeball.export(chart(), "json", tmp_path)
    assert not list(tmp_path.iterdir())


def test_blender_s_ground_has_the_colour_of_the_photo_s(tmp_path):
    brown_below = np.repeat(np.float32([[1, 1, 1], [0.4, 0.2, 0.05]]), 16, 0)[:, None].repeat(64, 1)
    probe = Probe.from_parts(torch.tensor(brown_below), None, Camera(), Record(method="test"))
    photo = np.full((90, 120, 3), 124, np.uint8)  # 20% grey
    photo[:60] = 160, 90, 40
    photo[60:, :30] = 20, 30, 60

    def ground(**options):
        script = chromeball.export(probe, "blender", tmp_path, **options)[0].read_text()
        return json.loads(script.split('r"""')[1].split('"""')[0])["ground_colour"]

    assert ground(photo=photo) == pytest.approx([0.2] * 3, abs=0.01)
    assert ground() == pytest.approx([0.4, 0.2, 0.05], abs=0.01)
