import zlib

import imagecodecs
import numpy as np
import OpenImageIO as oiio
import pytest
from PIL import Image

from chromeball import ChromeballError
from chromeball.files import png_writing
from chromeball.files.hashes import array_crc32
from chromeball.files.hdr import read_attribute, read_hdr, write_hdr
from chromeball.files.pictures import to_array


@pytest.mark.parametrize(("precision", "compression"), [(np.float32, "none"), (np.float16, "zip")])
def test_a_map_is_compressed_only_where_that_pays(tmp_path, precision, compression):
    path, linear = tmp_path / "map.exr", np.random.default_rng(0).random((1281, 64, 3)).astype(precision)
    write_hdr(path, linear, ".exr")
    assert oiio.ImageBuf(str(path)).spec().getattribute("compression") == compression
    assert np.array_equal(read_hdr(path), linear)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ChromeballError, match="damaged"):
        read_hdr(path)


@pytest.mark.parametrize("precision", [np.float32, np.float16])
def test_either_writer_keeps_the_attributes_and_reports_a_failure(tmp_path, precision):
    linear = np.random.default_rng(0).random((32, 64, 3)).astype(precision)[::-1]
    write_hdr(tmp_path / "map.exr", linear, ".exr", {"note": "café"})
    assert read_attribute(tmp_path / "map.exr", "note") == "café"
    assert np.array_equal(read_hdr(tmp_path / "map.exr"), linear)
    with pytest.raises(OSError):
        write_hdr(tmp_path / "absent" / "map.exr", linear, ".exr")


def test_the_quick_checksum_is_the_one_that_saved_probes_hold():
    values = np.random.default_rng(0).random((33, 66, 3), np.float32)
    assert array_crc32(values) == zlib.crc32(values.data)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
@pytest.mark.parametrize("width", [1, 37])
def test_libpng_reads_our_png_exactly(monkeypatch, channels, kind, width):
    monkeypatch.setattr(png_writing, "_CHUNK_BYTES", 100)
    levels = np.random.default_rng(0).integers(0, np.iinfo(kind).max, (9, width, 4), kind)[..., :channels]
    assert np.array_equal(imagecodecs.png_decode(png_writing.png_bytes(levels)), levels)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_picture_copied_in_strips_is_whole(mode):
    image = Image.effect_noise((1000, 300), 50).convert(mode)
    assert np.array_equal(to_array(image), np.asarray(image))
