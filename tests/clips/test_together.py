"""Several photos of one place, and two of one ball."""

import json
import math
import struct
from dataclasses import replace

import pytest
import torch
from PIL import ExifTags, Image

import chromeball
from benchmarks.filming import orientation, views_of
from chromeball.errors import ChromeballError
from chromeball.files.photos import read_photo
from chromeball.files.pictures import to_image
from chromeball.files.poses import Pose, find_poses, poses_of, read_poses
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.merging import merge
from chromeball.finish.posed import PosedView, independence
from chromeball.light.ball import BallView, reflect, surface
from chromeball.light.camera import Camera
from chromeball.light.colour import PAPER_GAMMA, linear_to_srgb, to_bytes
from chromeball.light.frame import angle_between, direction, directions, energy, lookup, resize, solid_angles, spot
from chromeball.light.lights import Light
from chromeball.light.rotation import yaw

pytestmark = pytest.mark.usefixtures("no_model")


def towards(azimuth, elevation):
    return direction(*torch.tensor([azimuth, elevation], dtype=torch.float32).deg2rad())


@pytest.fixture
def shoot(tmp_path, place):
    def shoot(name, heading, gain=1.0, panorama=None, compass=None, fov=60):
        (view,) = views_of(place() if panorama is None else panorama, orientation(heading)[None], fov, (320, 240))
        exif = Image.Exif()
        if compass is not None:
            exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSImgDirection] = float(compass)
        to_image(to_bytes(linear_to_srgb(view * torch.tensor(gain)))).save(tmp_path / name, quality=95, exif=exif)
        return tmp_path / name

    return shoot


def heading_of(source):
    ahead = -torch.tensor(source["rotation"])[:, 2]
    return math.degrees(math.atan2(ahead[0], -ahead[2]))


def test_overlap_places_photos_and_aligns_their_exposure_and_white_balance(shoot, place, run, tmp_path):
    tinted = [0.6, 0.5, 0.35]
    photos = [
        shoot("a.jpg", 0),
        shoot("c.jpg", 65, 1.5),
        shoot("x.jpg", 0, panorama=place(1)),
        shoot("b.jpg", 35, tinted),
    ]
    status, out, messages = run("estimate", *photos, "--together", "--method", "instant", "--preview")
    assert (status, out) == (0, f"{tmp_path / 'a_together.exr'}\n") and "x.jpg: is left out" in messages
    c, b = chromeball.Probe.load(tmp_path / "a_together.exr").record.sources
    assert [heading_of(b), heading_of(c)] == pytest.approx([35, 65], abs=1.5)
    assert [1 / gain for gain in b["gain"] + c["gain"]] == pytest.approx([*tinted, 1.5, 1.5, 1.5], rel=0.06)


def test_a_compass_places_what_does_not_overlap(shoot):
    probe = chromeball.estimate([shoot("a.jpg", 0, compass=350), shoot("b.jpg", 100, compass=90)], together=True)
    (source,) = probe.record.sources
    assert source["placed_by"] == "compass" and heading_of(source) == pytest.approx(100, abs=0.1)


def test_a_bracket_adds_its_highlights(shoot, place):
    lamp = towards(10, 8)
    lit = place() + 0.4 * spot(lamp, 4, 256)[..., None]
    photos = [shoot(f"{stops}.png", 0, 2.0**-stops, lit) for stops in (0, 3, 6)]
    near = (directions(256) @ lamp > math.cos(math.radians(5)))[..., None]
    found = chromeball.estimate(photos, "instant", 60, together=True).ambient
    assert energy(found * near).tolist() == pytest.approx(energy(lit * near).tolist(), rel=0.15)


def write_poses(kind, folder, headings):
    """Level cameras of 320x240 pixels and 60 degrees, in a world whose up is +Y."""
    focal = 160 / math.tan(math.radians(30))
    if kind == "json":
        poses = {name: torch.block_diag(2 * yaw(each), torch.ones(1)).tolist() for name, each in headings.items()}
        frames = [{"file_path": f"./images/{name[:-4]}", "transform_matrix": pose} for name, pose in poses.items()]
        (folder / "transforms.json").write_text(json.dumps({"fl_x": focal, "w": 320, "h": 240, "frames": frames}))
        return
    # Half a turn about X, after the turn about Y that undoes the heading.
    halves = {name: math.radians(each) / 2 for name, each in headings.items()}
    poses = {name: (0, math.cos(half), 0, math.sin(half), 1, 2, 3) for name, half in halves.items()}
    (folder := folder / "sparse" / "0").mkdir(parents=True)
    if kind == "text":
        (folder / "cameras.txt").write_text(f"# cameras\n7 SIMPLE_RADIAL 320 240 {focal} 160 120 0\n")
        lines = [f"1 {' '.join(map(str, pose))} 7 {name}\n\n" for name, pose in poses.items()]
        (folder / "images.txt").write_text("# images\n" + "".join(lines))
        return
    (folder / "cameras.bin").write_bytes(struct.pack("<QIiQQ4d", 1, 7, 2, 320, 240, focal, 160, 120, 0))
    point = struct.pack("<Qddq", 1, 5, 5, -1)
    images = [struct.pack("<I7dI", 1, *pose, 7) + name.encode() + b"\0" + point for name, pose in poses.items()]
    (folder / "images.bin").write_bytes(struct.pack("<Q", len(poses)) + b"".join(images))


@pytest.mark.parametrize("kind", ["json", "text", "binary"])
def test_poses_place_photos_and_state_the_probe_s_frame(shoot, tmp_path, kind):
    headings = {"a b.jpg": 20, "c.jpg": 130}
    write_poses(kind, tmp_path, headings)
    probe = chromeball.estimate([shoot(*each) for each in headings.items()], "instant", poses=tmp_path, width=64)
    second, frame = probe.record.sources
    assert heading_of(second) == pytest.approx(110, abs=0.01) and probe.camera.fov_degrees == pytest.approx(60)
    assert torch.allclose(torch.tensor(frame["probe_to_world"]), yaw(20), atol=1e-5)

    listing = find_poses(tmp_path)
    assert poses_of([tmp_path / "other.jpg"], read_poses(listing)) == [None]
    listing.write_bytes(listing.read_bytes()[:40])
    with pytest.raises(ChromeballError, match="is damaged"):
        read_poses(listing)


def test_one_photo_together_is_that_photo_alone(shoot):
    photo = shoot("a.jpg", 0)
    assert (chromeball.estimate([photo], together=True).radiance == chromeball.estimate(photo).radiance).all()


def view_that_suspects(photo, heading, *azimuths):
    """Its sun is as likely at each of these azimuths of the first view."""
    peaks = sum((20 * (directions(16) @ towards(each - heading, 45) - 1)).exp() for each in azimuths) * solid_angles(16)
    key = KeyEvidence(peaks / peaks.sum(), 0.9, Light((0.0, 1.0, 0.0), (3.0, 3.0, 3.0), 0.53))
    return PosedView(photo, Evidence(torch.ones(16, 32, 3), Camera(60), key, True, True), yaw(heading))


def test_views_settle_what_each_leaves_open_and_copies_add_nothing(shoot):
    photo = read_photo(shoot("a.jpg", 0), 64)
    first, second = view_that_suspects(photo, 0, 100, -60), view_that_suspects(photo, 120, 100, 200)
    merged = merge([first, second], False)
    assert angle_between(torch.tensor(merged.key.sun.direction), towards(100, 45)).rad2deg() < 5
    assert float(independence([first] * 9 + [second]).sum()) == pytest.approx(2, abs=0.1)
    assert merge([first] * 9 + [second], False).confidence == pytest.approx(merged.confidence, abs=0.01)


def test_two_painted_maps_overrule_a_third(shoot, place):
    photo, sound = read_photo(shoot("a.jpg", 0), 64), resize(place(), 32)
    maps = [sound * torch.tensor([9.0, 1, 1]), sound, sound]
    view = PosedView(photo, Evidence(sound, Camera(60)))
    merged = merge([replace(view, evidence=Evidence(each, Camera(60))) for each in maps], False)
    assert energy(merged.radiance).tolist() == pytest.approx(energy(sound).tolist(), rel=0.02)


@pytest.mark.parametrize(("names", "ev"), [(["front", "side"], []), (["a", "b"], ["--ev", "0", "-1"])])
def test_a_ball_from_two_sides_loses_its_photographer(place, tmp_path, run, names, ev):
    normal, eye = surface(192, BallView())
    rays, truth = reflect(eye, normal), resize(place(), 64)
    for name, heading, gain in zip(names, (0, 80), (1, 0.5), strict=True):
        ball = lookup(truth, rays @ yaw(heading).T) * (rays[..., 2:] < 0.95) * gain
        to_image(to_bytes(ball ** (1 / PAPER_GAMMA))).save(tmp_path / f"{name}.png")
    status, _, messages = run("unwrap", *(tmp_path / f"{name}.png" for name in names), *ev, "-o", tmp_path / "p.exr")
    assert status == 0 and "two sides, 80 degrees apart" in messages
    found = resize(chromeball.Probe.load(tmp_path / "p.exr").tensor, 64)
    behind_and_ahead = directions(64)[..., 2].abs() > 0.95
    assert (found / truth)[behind_and_ahead].log2().abs().median() < 0.15


@pytest.mark.parametrize(
    ("on_disk", "listed"), [("caf\u00e9.jpg", "cafe\u0301.jpg"), ("cafe\u0301.jpg", "caf\u00e9.jpg")]
)
def test_a_pose_finds_its_photo_however_their_accents_are_stored(tmp_path, on_disk, listed):
    pose = Pose(f"images/{listed}", torch.eye(3))
    assert poses_of([tmp_path / on_disk], [pose])[0] is pose
