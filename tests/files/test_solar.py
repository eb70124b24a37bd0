"""The sun's position from EXIF, from the tags to the probe."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

import chromeball
from chromeball.files.photos import Photo, read_photo
from chromeball.files.solar import SunPosition
from chromeball.finish.evidence import Evidence, KeyEvidence
from chromeball.finish.finish import Finished
from chromeball.finish.solar import locate_sun
from chromeball.light.camera import Camera
from chromeball.light.frame import angles, direction, directions, lookup, solid_angles
from chromeball.light.lights import Light
from tests.files.samples import exif, jpeg

PLACE = {"GPSLatitudeRef": "N", "GPSLatitude": (51.0, 28.0, 48.0), "GPSLongitudeRef": "E", "GPSLongitude": (0.0,) * 3}
TIME = {"GPSDateStamp": "2026:06:21", "GPSTimeStamp": (9.0, 0.0, 0.0)}
SOUTH = {"GPSImgDirectionRef": "T", "GPSImgDirection": 180.0}
CAMERA = Camera(60, 4 / 3, pitch_degrees=-12, roll_degrees=3)


def position(**tags):
    return read_photo(jpeg(Image.new("RGB", (8, 6)), exif=exif(**tags)), 8).sun


@pytest.mark.parametrize(
    "time",
    [
        TIME,
        TIME | {"DateTimeOriginal": "2026:06:21 17:00:00", "OffsetTimeOriginal": "+01:00"},
        {"GPSTimeStamp": (9.0, 0.0, 0.0), "DateTimeOriginal": "2026:06:21 10:00:00"},
        {"DateTimeOriginal": "2026:06:21 10:00:00", "OffsetTimeOriginal": "+01:00"},
        {"DateTimeOriginal": "2026:06:20 23:30:00", "OffsetTime": "-09:30"},
    ],
)
def test_the_worked_case(time):
    sun = position(**PLACE, **SOUTH, **time)
    assert (sun.azimuth_degrees, sun.elevation_degrees, sun.magnetic) == pytest.approx((-68.6, 45.4, False), abs=0.1)


def test_south_and_west():
    """At noon on the June solstice the sun stands over 23.44 degrees north."""
    place = {"GPSLatitudeRef": "S", "GPSLatitude": (30.0, 0.0, 0.0), "GPSLongitudeRef": "W"}
    noon = TIME | {"GPSTimeStamp": (16.0, 2.0, 0.0), "GPSLongitude": (60.0, 0.0, 0.0)}
    sun = position(**place, **noon, GPSImgDirection=90.0, GPSImgDirectionRef="M")
    assert (sun.azimuth_degrees, sun.elevation_degrees, sun.magnetic) == pytest.approx((-90, 36.56, True), abs=0.2)
    assert position(**place, **noon).azimuth_degrees is None


@pytest.mark.parametrize("suffix", [".heic", ".avif", ".png", ".webp", ".tif"])
def test_other_formats_hold_it_too(picture, tmp_path, suffix):
    picture.save(tmp_path / f"a{suffix}", exif=exif(**PLACE, **TIME, **SOUTH).tobytes())
    assert read_photo(tmp_path / f"a{suffix}", 8).sun == position(**PLACE, **TIME, **SOUTH)


@pytest.mark.parametrize(
    "tags",
    [
        PLACE | {"DateTimeOriginal": "2026:06:21 10:00:00"},
        PLACE | {"DateTimeOriginal": "2026:06:21 10:00:00", "OffsetTimeOriginal": "   :  "},
        PLACE | {"DateTimeOriginal": "2026:06:21 10:00:00", "DateTime": "2026:09:01 20:00:00", "OffsetTime": "+09:00"},
        PLACE | TIME | {"GPSDateStamp": "0000:00:00"},
        PLACE | TIME | {"GPSDateStamp": "1970:01:01"},
        PLACE | TIME | {"GPSStatus": "V"},
        PLACE | TIME | {"GPSLatitude": (0.0,) * 3},
        PLACE | TIME | {"GPSLatitude": (IFDRational(0, 0),) * 3},
        PLACE | TIME | {"GPSLatitude": (95.0, 0.0, 0.0)},
        PLACE | TIME | {"GPSLatitudeRef": ""},
        TIME,
    ],
)
def test_nothing_is_guessed(tags):
    assert position(**tags, **SOUTH) is None


def towards(azimuth, elevation):
    return direction(*torch.tensor([azimuth, elevation], dtype=torch.float32).deg2rad())


def located(sun, seen=(-55, 30), deviation=20, size=0.53, **more):
    """The key's levelled azimuth and elevation, for a picture that puts it at `seen`, and the whole result."""
    distribution = ((directions(32) @ towards(*seen) - 1) / math.radians(deviation) ** 2).exp() * solid_angles(32)
    in_map = towards(*seen) @ CAMERA.to_level()
    ambient = (1 + 4 * (40 * (directions(64) @ in_map - 1)).exp())[..., None].repeat(1, 1, 3)
    evidence = Evidence(ambient, CAMERA, KeyEvidence(distribution / distribution.sum()), confidence=0.5)
    light = Finished(ambient, Light(tuple(in_map.tolist()), (9, 9, 9), size))
    result = locate_sun(light, replace(evidence, **more), Photo(Image.new("RGB", (4, 3)), 4 / 3, sun=sun), False)
    found = angles(CAMERA.to_level() @ torch.tensor(result.light.key.direction))
    return [math.degrees(each) for each in found], result


@pytest.mark.parametrize("painted", [False, True])
def test_place_and_time_fix_the_elevation_and_the_picture_refines_the_azimuth(caplog, painted):
    (azimuth, elevation), result = located(SunPosition(45.4, -80), clipped=painted)
    assert elevation == pytest.approx(45.4, abs=0.01) and -77 < azimuth < -65
    assert result.confidence > 0.8 and result.sources[0]["kind"] == "exif" and not caplog.text
    assert located(SunPosition(45.4, -80, magnetic=True))[0][0] > azimuth + 1
    assert located(SunPosition(45.4))[0] == pytest.approx((-55, 45.4), abs=1.5)


def test_the_compass_settles_what_the_picture_leaves_open(caplog):
    assert located(SunPosition(45.4, 120), deviation=120)[0] == pytest.approx((120, 45.4), abs=3)
    assert not caplog.text


def test_the_glow_moves_with_the_sun():
    _, result = located(SunPosition(60, -100))
    rays = torch.stack([torch.tensor(result.light.key.direction), towards(-55, 30) @ CAMERA.to_level()])
    new, old = lookup(result.light.ambient, rays)[:, 1]
    assert new > 3 and old < 1.5


@pytest.mark.parametrize(
    ("sun", "elevation", "what"),
    [
        (SunPosition(35, 125), 35, "compass"),
        (SunPosition(80, -55), 30, "height"),
        (SunPosition(-20, -55), 30, "height"),
    ],
)
def test_the_picture_wins_and_says_so(caplog, sun, elevation, what):
    assert located(sun, deviation=12)[0] == pytest.approx((-55, elevation), abs=1.5)
    (message,) = caplog.messages
    assert what in message and "the picture wins" in message and not re.search(r"\d", message)


@pytest.mark.parametrize("case", [{"size": 40}, {"outdoor_probability": 0.1}, {"seen": (10, 5)}])
def test_a_soft_an_indoor_or_a_visible_light_stays(caplog, case):
    found, result = located(SunPosition(18, -20), **case)
    assert found == pytest.approx(case.get("seen", (-55, 30)), abs=0.01)
    assert (result.confidence, result.sources, caplog.text) == (0.5, (), "")


def test_a_map_without_a_key_gains_none():
    light, photo = Finished(torch.ones(8, 16, 3), None), Photo(Image.new("RGB", (4, 3)), 1, sun=SunPosition(45, -70))
    assert locate_sun(light, Evidence(light.ambient, CAMERA), photo, True).light is light


def test_a_real_photos_sun_follows_its_exif(shared):
    image, estimator = Image.open(shared / "photos" / "threshing_machine.jpg"), chromeball.Estimator("instant")
    guess = chromeball.info(estimator(image))["key"]
    heading = {"GPSImgDirection": (111.4 - guess["azimuth_degrees"] - 10) % 360}
    content = jpeg(image, exif=exif(**PLACE, **TIME, **SOUTH | heading))
    key = chromeball.info(estimator(content))["key"]
    assert key["hard"] and key["elevation_degrees"] == pytest.approx(45.4, abs=0.2)
    assert not chromeball.estimate(content, "instant", exif_sun=False).record.sources


def test_a_location_reaches_nothing_that_is_written_or_shown(run, tmp_path, monkeypatch):
    secret = {"GPSLatitude": (51.0, 28.0, 47.123), "GPSLongitude": (3.0, 17.0, 29.456), "GPSAreaInformation": b"Zeeuws"}
    tags = exif(**PLACE | secret, **TIME, **SOUTH)
    monkeypatch.chdir(tmp_path)
    assert run("example")[0] == 0
    (sunny,) = (path for path in tmp_path.rglob("*") if path.suffix in (".png", ".jpg"))
    (tmp_path / "in").mkdir()
    content = jpeg(Image.open(sunny).reduce(4), exif=tags, xmp=b"<exif:GPSLatitude>51,28.785N</exif:GPSLatitude>")
    (tmp_path / "in/a.jpg").write_bytes(content)
    (tmp_path / "in/cut.jpg").write_bytes(content[:-500])

    assert read_photo(content, 50).sun
    shown = [repr(read_photo(content, 50)), repr(chromeball.estimate(content, "instant"))]
    for command in (
        "estimate in --method instant -o out --width 64",
        "info out/a.exr --json",
        *(f"export out/a.exr --to {target} -o out/exports" for target in ("json", "usd")),
        "export out/a.exr --to blender --photo in/a.jpg -o out/exports",
        *(f"insert in/a.jpg --probe out/a.exr --quality draft -o out/b.{suffix}" for suffix in ("jpg", "png")),
    ):
        status, *printed = run(*command.split())
        assert status == command.startswith("estimate"), printed
        shown += printed

    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {".exr", ".png", ".jpg", ".json", ".usda", ".py"} <= {path.suffix for path in written}
    assert not any(Image.open(path).getexif() for path in written if path.suffix in (".png", ".jpg"))
    signs = rb"GPS|[Ll]atitude|Zeeuws|2026.06.21|\b51\.479|\b3\.2915|\b47\.123"
    for each in [*(text.encode() for text in shown), *(path.read_bytes() for path in written)]:
        assert not re.search(signs, each) and np.array([47123, 1000], ">u4").tobytes() not in each
