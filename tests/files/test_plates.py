import os
import sys

import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image

from chromeball import ChromeballError
from chromeball.files.hdr import write_hdr
from chromeball.files.plates import read_plate

LEVELS = np.random.default_rng(0).integers(0, 65536, (6, 9, 3), np.uint16)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_sixteen_bits_are_turned_as_pillow_turns_eight(tmp_path, orientation, suffix):
    spec, file = oiio.ImageSpec(9, 6, 3, "uint16"), oiio.ImageOutput.create(suffix)
    spec.attribute("Orientation", orientation)
    assert file.open(str(tmp_path / f"deep.{suffix}"), spec) and file.write_image(LEVELS) and file.close()
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray((LEVELS >> 8).astype(np.uint8)).save(tmp_path / "plain.png", exif=exif)
    deep = read_plate(tmp_path / f"deep.{suffix}").pixels
    assert deep.dtype == np.uint16
    np.testing.assert_array_equal(deep >> 8, read_plate(tmp_path / "plain.png").pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_level_survives_decoding(dtype):
    levels = np.arange(np.iinfo(dtype).max + 1, dtype=dtype).reshape(16, -1, 1).repeat(3, 2)
    plate = read_plate(levels)
    np.testing.assert_array_equal(plate.encode(plate.decode(plate.pixels)), levels)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "jpg"), ("P", "png"), ("CMYK", "jpg"), ("LA", "png"), ("RGB", "webp")]
)
def test_other_modes_become_rgb(tmp_path, mode, suffix):
    Image.new("RGB", (8, 6), (102, 102, 102)).convert(mode).save(tmp_path / f"a.{suffix}")
    assert np.abs(read_plate(tmp_path / f"a.{suffix}").pixels[..., :3] - 102.0).max() <= 2


def test_a_truncated_photo_is_refused_in_one_line(tmp_path, capfd):
    whole = read_plate(LEVELS.repeat(30, 0).repeat(30, 1)).save(tmp_path / "a.png").read_bytes()
    (tmp_path / "a.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ChromeballError, match="truncated"):
        read_plate(tmp_path / "a.png")
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_read_or_gets_a_clear_error(photo, tmp_path):
    assert read_plate(photo.rename(photo.with_name(os.fsdecode(b"caf\xe9.png")))).size == (160, 120)
    write_hdr(tmp_path / "a.exr", LEVELS, ".exr")
    with pytest.raises(ChromeballError, match="not valid UTF-8"):
        read_plate((tmp_path / "a.exr").rename(tmp_path / os.fsdecode(b"caf\xe9.exr")))
