import math

import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from chromeball.files.photos import read_photo
from tests.files.samples import exif, jpeg

FULL_FRAME = {"FocalLength": 50.0, "FocalPlaneXResolution": 600 / 36 * 25.4, "FocalPlaneResolutionUnit": 2}
"""For a file 600 pixels long."""


def fov(size, **tags):
    return read_photo(jpeg(Image.new("RGB", size), exif=exif(**tags)), 32).fov_degrees


def across(side_mm, focal_mm):
    return pytest.approx(math.degrees(2 * math.atan(side_mm / 2 / focal_mm)), abs=0.1)


def recorded(width, height):
    return {"ExifImageWidth": width, "ExifImageHeight": height}


@pytest.mark.parametrize(
    ("size", "tags", "side_mm"),
    [
        ((600, 400), {}, 36),
        ((600, 400), {"Orientation": 6, **recorded(600, 400)}, 36),
        ((600, 400), {"FocalPlaneXResolution": 600 / 2.23, "FocalPlaneResolutionUnit": 3}, 22.3),
        ((600, 400), {"FocalPlaneXResolution": 600 / 6.17, "FocalPlaneResolutionUnit": 4}, 6.17),
        ((200, 300), recorded(600, 400), 36),
        ((200, 200), recorded(600, 400), 24),
        ((150, 100), {"Model": "Canon EOS 5D Mark III", **recorded(150, 100)}, 36),
        ((150, 100), {"Model": "Canon EOS R6m2"}, 36),
        ((150, 100), {"Model": "Canon EOS R50"}, 22.3),
        ((150, 100), {"Model": "Canon EOS 650D"}, 22.3),
    ],
)
def test_the_focal_plane_gives_the_sensor(size, tags, side_mm):
    assert fov(size, **FULL_FRAME | tags) == across(side_mm, 50)


@pytest.mark.parametrize(
    "tags",
    [
        {"Software": "GIMP", **recorded(150, 100)},
        {"FocalPlaneXResolution": IFDRational(0, 0)},
        {"FocalLength": 0.0},
        {"FocalPlaneResolutionUnit": 1},
    ],
)
def test_stale_or_empty_tags_give_no_lens(tags):
    assert fov((150, 100), **FULL_FRAME | tags) is None


@pytest.mark.parametrize(
    ("maker", "focal_mm", "tagged_mm", "zoom", "true_mm"),
    [
        ("Google", 4.38, 27, 2.0, 54),
        ("Apple", 5.7, 52, 2.0, 52),
        ("Xiaomi", 4.7, 50, 2.0, 50),
        ("samsung", 4.3, 26, 2.0, 52),
        ("samsung", 6.3, 46, 2.0, 46),
        ("Google", 4.38, 27, 0.0, 27),
        ("HUAWEI", 4.0, 27, 100.0, 27),
    ],
)
def test_digital_zoom_counts_once(maker, focal_mm, tagged_mm, zoom, true_mm):
    tags = {"Make": maker, "FocalLength": focal_mm, "FocalLengthIn35mmFilm": tagged_mm, "DigitalZoomRatio": zoom}
    assert fov((90, 60), **tags) == across(36, true_mm)
