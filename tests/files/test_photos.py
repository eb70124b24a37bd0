import io
import struct
import zlib

import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import ExifTags, Image, ImageCms

from chromeball.errors import ChromeballError
from chromeball.files.hdr import write_hdr
from chromeball.files.photos import read_photo
from tests.files.samples import STORED, display_p3, stored


def distance(path, picture, longest=1000):
    return np.abs(np.asarray(read_photo(path, longest).image, float) - np.asarray(picture.convert("RGB"))).mean()


@pytest.mark.parametrize("name", ["a.jpg", "B.JPEG", "c d.png", "写真.webp", "e.TIF", "f.avif", "g.heic", "png.jpg"])
def test_formats_and_names(picture, tmp_path, name):
    picture.save(tmp_path / name, "PNG" if name == "png.jpg" else None, **{"quality": 95} if "TIF" not in name else {})
    assert distance(tmp_path / name, picture) < 2


def test_a_multi_picture_jpeg_gives_its_first(picture, tmp_path):
    picture.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))], quality=95)
    assert distance(tmp_path / "a.jpg", picture) < 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientations(picture, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a{suffix}"
    stored(picture, orientation).save(path, exif=exif, **{"quality": 95} if suffix != ".tif" else {})
    assert distance(path, picture) < 2
    assert distance(path, picture.resize((40, 30)), 40) < 3
    assert read_photo(path, 40).aspect == 4 / 3


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "1"])
def test_modes(picture, tmp_path, mode):
    picture.convert(mode).save(tmp_path / "a.tif")
    assert distance(tmp_path / "a.tif", picture.convert(mode)) < 1


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_sixteen_bits(picture, tmp_path, mode, suffix):
    pixels = np.atleast_3d(picture.convert(mode)).astype(np.uint16) * 257
    assert oiio.ImageBuf(pixels).write(str(tmp_path / f"a{suffix}"))
    assert distance(tmp_path / f"a{suffix}", picture.convert(mode)) < 0.1


def test_display_p3_is_converted(picture, tmp_path):
    wide = ImageCms.profileToProfile(picture, ImageCms.createProfile("sRGB"), io.BytesIO(display_p3()))
    wide.save(tmp_path / "tagged.png", icc_profile=display_p3())
    wide.save(tmp_path / "bare.png", icc_profile=None)
    assert distance(tmp_path / "tagged.png", picture) < 0.7 < 4 < distance(tmp_path / "bare.png", picture)


def test_what_lies_under_transparency_has_no_effect(picture):
    pixels = np.array(picture.convert("RGBA"))
    pixels[:60, :, 3] = 0
    other = pixels.copy()
    other[:60, :, :3] = 255
    assert read_photo(pixels, 50).image == read_photo(other, 50).image


@pytest.mark.parametrize(("focal", "fov"), [(26, 67.3), (13, 106.2), (0, None)])
def test_field_of_view_from_exif(picture, tmp_path, focal, fov):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = focal
    picture.save(tmp_path / "a.jpg", exif=exif)
    assert read_photo(tmp_path / "a.jpg", 50).fov_degrees == pytest.approx(fov, abs=0.05)


@pytest.mark.parametrize(("size", "kept"), [((1000, 100), (300, 100)), ((7, 900), (7, 22)), ((1, 1), (1, 1))])
def test_past_three_to_one_is_a_centre_crop(size, kept):
    photo = read_photo(Image.new("RGB", size), 1000)
    assert photo.image.size == pytest.approx(kept, abs=1)
    assert photo.aspect == size[0] / size[1]


@pytest.mark.parametrize("suffix", [".exr", ".hdr", ".tif"])
def test_a_linear_photo_keeps_its_units_and_highlights(tmp_path, suffix):
    linear = np.full((30, 40, 3), 50, np.float32)
    linear[0, 0] = 9000
    write_hdr(tmp_path / f"a{suffix}", linear, suffix)
    photo = read_photo(tmp_path / f"a{suffix}", 100)
    assert np.allclose(photo.linear(100) * photo.scale, linear, rtol=0.01)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif", ".heic", ".exr"])
@pytest.mark.parametrize("fault", ["empty", "truncated", "text", "missing"])
def test_bad_files_get_one_line(picture, tmp_path, capfd, suffix, fault):
    path = tmp_path / f"bad{suffix}"
    if suffix == ".exr":
        write_hdr(path, np.asarray(picture, np.float32), suffix)
    else:
        picture.save(path)
    whole = path.read_bytes()
    path.unlink()
    if fault != "missing":
        path.write_bytes({"empty": b"", "truncated": whole[: len(whole) * 2 // 3], "text": b"not a picture"}[fault])
    with pytest.raises(ChromeballError, match=r"^[^\n]*bad\.[^\n]*(empty|damaged|no such file)[^\n]*$"):
        read_photo(path, 50)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("side", [18_000, 100_000])
def test_a_huge_size_is_refused_from_the_header(picture, tmp_path, side):
    picture.save(buffer := io.BytesIO(), "PNG")
    data = bytearray(buffer.getvalue())
    struct.pack_into(">2I", data, 16, side, side)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ChromeballError, match="300 megapixels"):
        read_photo(tmp_path / "a.png", 50)


def test_heic_without_its_extra_names_it(picture, tmp_path, monkeypatch):
    picture.save(tmp_path / "a.heic")
    monkeypatch.setattr("chromeball.errors.find_spec", lambda name: None)
    with pytest.raises(ChromeballError, match=r"chromeball\[heic\]"):
        read_photo(tmp_path / "a.heic", 50)


def test_arrays_of_each_type_agree_and_ambiguous_ones_are_refused(picture):
    pixels = np.asarray(picture)
    for array in (pixels, pixels / 255, pixels.astype(np.uint16) * 257):
        assert read_photo(array, 1000).image.tobytes() == picture.tobytes()
    for array in (pixels.astype(float), pixels.transpose(2, 0, 1), np.full((4, 4, 3), np.nan)):
        with pytest.raises(ChromeballError, match="array"):
            read_photo(array, 1000)
