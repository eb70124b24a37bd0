"""Each way in which a format may hold the same picture."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import OpenEXR
import OpenImageIO as oiio
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image

import chromeball
from chromeball.errors import ChromeballError
from chromeball.files.hdr import read_hdr, write_hdr
from chromeball.files.photos import read_photo
from chromeball.files.plates import read_plate
from chromeball.files.subjects import read_subject
from chromeball.light.colour import CIE_XYZ, srgb_to_linear
from tests.files.samples import (
    ISO,
    STORED,
    box,
    exif,
    heif_with_gain_map,
    iso,
    luminance_chroma_exr,
    png_chunk,
    stored,
    ultra_hdr,
    xmp,
)

LIGHT = np.random.default_rng(0).uniform(0.1, 4, (8, 16, 3)).astype(np.float32)
TO_XYZ = np.array([[0.41239, 0.35758, 0.18048], [0.21264, 0.71517, 0.07219], [0.01933, 0.11919, 0.95053]], np.float32)


def distance(path, picture):
    """In 8-bit levels, for the estimators' picture and for the plate, whichever is further."""
    both = (read_photo(path, 1000).image, read_plate(path).srgb_image().convert("RGB"))
    return max(np.abs(np.asarray(each, float) - np.asarray(picture.convert("RGB"))).mean() for each in both)


def light(path):
    photo = read_photo(path, 1000)
    return (photo.hdr * photo.scale).numpy()


def write_exr(path, channels, **header):
    OpenEXR.File(header, {name: np.ascontiguousarray(each) for name, each in channels.items()}).write(str(path))
    return path


def write_by_oiio(path, pixels, **attributes):
    buffer = oiio.ImageBuf(np.ascontiguousarray(pixels))
    for name, value in attributes.items():
        buffer.specmod().attribute(name, *(("int[4]", value) if name == "CICP" else (value,)))
    assert buffer.write(str(path))
    return path


@pytest.mark.parametrize("layout", ["contig", "planar", "tiled", "planar tiled"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16, 24, 32])
def test_tiff_depths_and_layouts(picture, tmp_path, bits, layout):
    levels = (np.asarray(picture) / 255 * (2**bits - 1)).round().astype(np.min_scalar_type(2**bits - 1))
    options = {"planarconfig": "separate" if "planar" in layout else "contig", "photometric": "rgb"}
    options |= {"tile": (64, 64)} if "tiled" in layout else {}
    levels = np.moveaxis(levels, -1, 0) if "planar" in layout else levels
    tifffile.imwrite(tmp_path / "a.tif", levels, bitspersample=bits, **options)
    assert distance(tmp_path / "a.tif", picture) < 0.2


@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd", "packbits", "jpeg", "webp"])
def test_tiff_compressions(picture, tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(picture), compression=compression, byteorder=">", bigtiff=True)
    assert distance(tmp_path / "a.tif", picture) < 2


@pytest.mark.parametrize("orientation", STORED)
def test_a_palette_tiff_turns(picture, tmp_path, orientation):
    picture = picture.quantize()
    stored(picture, orientation).save(tmp_path / "a.tif", exif=exif(Orientation=orientation))
    assert distance(tmp_path / "a.tif", picture) < 1


def test_a_tiffs_extra_channel_is_what_it_says(picture, tmp_path):
    colour, half = np.asarray(picture), np.full((120, 160, 1), 128, np.uint8)
    for kind, levels in {"unassalpha": colour, "assocalpha": colour // 2, "unspecified": colour}.items():
        tifffile.imwrite(tmp_path / "a.tif", np.dstack([levels, half]), photometric="rgb", extrasamples=[kind])
        pixels = read_plate(tmp_path / "a.tif").pixels
        assert pixels.shape[2] == (3 if kind == "unspecified" else 4)
        assert np.abs(pixels[..., :3] - colour.astype(int)).max() <= 2


def test_a_deep_palette_and_ycbcr(picture, tmp_path):
    grey, ramp = picture.convert("L"), np.arange(65536, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", 65535 - np.asarray(grey) * np.uint16(257), colormap=[ramp[::-1]] * 3)
    assert distance(tmp_path / "a.tif", grey) == 0
    for orientation in STORED:
        stored(picture, orientation).convert("YCbCr").save(tmp_path / "b.tif", exif=exif(Orientation=orientation))
        assert distance(tmp_path / "b.tif", picture) < 1.5


def test_a_planar_float_tiff_is_light(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(LIGHT, -1, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(read_hdr(tmp_path / "a.tif"), LIGHT)


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_a_grey_pngs_key_is_transparent(tmp_path, bits):
    white = 2**bits - 1
    row = (white << bits << -2 * bits % 8).to_bytes((2 * bits + 7) // 8)  # white, then black
    chunks = {b"IHDR": struct.pack(">2I5B", 2, 1, bits, 0, 0, 0, 0), b"tRNS": white.to_bytes(2)}
    chunks |= {b"IDAT": zlib.compress(b"\0" + row), b"IEND": b""}
    content = b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*each) for each in chunks.items())
    assert np.asarray(read_photo(content, 8).image)[0, :, 0].tolist() == [128, 0]


def test_a_pngs_large_or_faulty_notes_do_not_matter(photo, picture, capfd, caplog):
    content = photo.read_bytes()
    notes = png_chunk(b"zTXt", b"History\0\0" + zlib.compress(bytes(5_000_000))) + png_chunk(b"gAMA", b"?")
    photo.write_bytes(content[:33] + notes + content[33:])
    assert (distance(photo, picture), capfd.readouterr().err, caplog.text) == (0, "", "")


@pytest.mark.parametrize("suffix", [".dpx", ".jxl", ".jp2", ".ppm"])
def test_sixteen_bits_in_other_formats(picture, tmp_path, suffix):
    path = write_by_oiio(tmp_path / f"a{suffix}", np.asarray(picture).astype(np.uint16) * 257)
    assert distance(path, picture) < 0.5
    assert read_plate(path).pixels.dtype == np.uint16


def test_a_log_dpx_is_linear_light(tmp_path):
    codes = np.broadcast_to(np.uint16([95, 470, 685, 1023])[:, None] * 64, (4, 4, 3))
    path = write_by_oiio(tmp_path / "a.dpx", codes, **{"dpx:Transfer": "Printing density", "oiio:BitsPerSample": 10})
    np.testing.assert_allclose(light(path)[0, :, 0], [0, 0.183, 1, 13.52], rtol=0.01, atol=1e-3)


@pytest.mark.parametrize(("mode", "depth"), [("RGB", 8), ("RGB", 16), ("L", 8), ("CMYK", 8)])
def test_psd(picture, tmp_path, mode, depth):
    planes = np.moveaxis(np.atleast_3d(picture.convert(mode)), -1, 0)
    planes = 255 - planes if mode == "CMYK" else planes
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, len(planes), 120, 160, depth, {"L": 1, "RGB": 3, "CMYK": 4}[mode])
    tags = exif(FocalLengthIn35mmFilm=26).tobytes()[6:]
    resources = b"8BIM" + struct.pack(">HHI", 1058, 0, len(tags)) + tags + bytes(len(tags) % 2)
    sections = bytes(4) + len(resources).to_bytes(4) + resources + bytes(6)
    (path := tmp_path / "a.psd").write_bytes(header + sections + planes.repeat(depth // 8, -1).tobytes())
    assert distance(path, picture.convert(mode)) < 0.1
    assert read_photo(path, 50).fov_degrees == pytest.approx(67.3, abs=0.05)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_jpeg_xl_has_its_lens(picture, compressed):
    tags = bytes(4) + exif(FocalLengthIn35mmFilm=26).tobytes()[6:]
    about = box(b"brob", b"Exif", imagecodecs.brotli_encode(tags)) if compressed else box(b"Exif", tags)
    content = imagecodecs.jpegxl_encode(np.asarray(picture), usecontainer=True) + about
    assert read_photo(content, 50).fov_degrees == pytest.approx(67.3, abs=0.05)


@pytest.mark.parametrize("name", ["a.pdf", "a.svg", "a.xcf"])
def test_an_unknown_format_is_not_called_damaged(tmp_path, name):
    (tmp_path / name).write_text("%PDF-1.7")
    with pytest.raises(ChromeballError, match="known format; save it as"):
        read_photo(tmp_path / name, 50)


@pytest.mark.parametrize("suffix", [".dpx", ".jxl", ".hdr", ".ppm"])
def test_a_truncated_file_gets_one_line(picture, tmp_path, capfd, suffix):
    path = write_by_oiio(tmp_path / f"bad{suffix}", np.asarray(picture))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ChromeballError, match=r"^[^\n]*bad\.[^\n]*$"):
        read_photo(path, 50)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("space", "stored_as"),
    [
        ("lin_ap1_scene", (0.5268, 0.1485, 0.0709)),
        ("lin_rec2020_scene", (0.5370, 0.1478, 0.0667)),
        ("srgb_rec709_scene", (0.9063, 0.3492, 0.2478)),
        ("lin_rec709_scene", (0.8, 0.1, 0.05)),
        ("data", (0.8, 0.1, 0.05)),
    ],
)
def test_a_colour_interop_id(tmp_path, caplog, space, stored_as):
    path = write_exr(tmp_path / "a.exr", {"RGB": np.full((2, 4, 3), stored_as, np.float32)}, colorInteropID=space)
    np.testing.assert_allclose(read_hdr(path)[0, 0], (0.8, 0.1, 0.05), atol=1e-3)
    assert not caplog.text


def test_an_unknown_colour_space_is_named(tmp_path, caplog):
    np.testing.assert_array_equal(read_hdr(write_exr(tmp_path / "a.exr", {"RGB": LIGHT}, colorInteropID="x:y")), LIGHT)
    assert "'x:y', is unknown" in caplog.text


@pytest.mark.parametrize("names", ["RGB", "XYZ"])
def test_xyz_is_not_adapted(tmp_path, names):
    planes = dict(zip(names, np.moveaxis(LIGHT @ TO_XYZ.T, -1, 0), strict=True))
    np.testing.assert_allclose(
        read_hdr(write_exr(tmp_path / "a.exr", planes, chromaticities=CIE_XYZ)), LIGHT, atol=2e-3
    )


def test_luminance_and_chroma(tmp_path):
    level = LIGHT[..., 0].astype(np.float16)
    colour = np.float32([1.5, 0.8, 0.3]) / (np.float32([1.5, 0.8, 0.3]) @ TO_XYZ[1])
    (path := tmp_path / "a.exr").write_bytes(luminance_chroma_exr(level, colour[0] - 1, colour[2] - 1))
    for read in (chromeball.Probe.load(path).radiance, read_subject(path).plate.pixels):
        np.testing.assert_allclose(read, level[..., None] * colour, rtol=0.005)


@pytest.mark.parametrize("layout", ["marked", "strip", "column", "cross"])
def test_a_cube_map_is_neither_a_photo_nor_a_probe(tmp_path, layout):
    face = np.random.default_rng(0).uniform(0.1, 1, (16, 16, 3)).astype(np.float32)
    cells = {"strip": [[1] * 6], "cross": [[0, 1, 0, 0], [1] * 4, [0, 1, 0, 0]]}.get(layout, [[1]] * 6)
    header = {"envmap": OpenEXR.ENVMAP_CUBE} if layout == "marked" else {}
    path = write_exr(tmp_path / "a.exr", {"RGB": np.kron(np.float32(cells)[..., None], face)}, **header)
    for read in (chromeball.Probe.load, chromeball.Estimator("instant").read):
        with pytest.raises(ChromeballError, match="cube map; convert it"):
            read(path)


@pytest.mark.parametrize("first", ["-Y", "+Y", "-X", "+X"])
@pytest.mark.parametrize("sign", "-+")
def test_every_order_of_a_radiance_file(tmp_path, first, sign):
    """Y counts upwards and X to the right, and the axis named first changes slowest."""
    upright = np.arange(128, 134, dtype=np.uint8).reshape(2, 3)
    second = sign + ("X" if "Y" in first else "Y")
    levels = upright[:: -1 if "+Y" in (first, second) else 1, :: -1 if "-X" in (first, second) else 1]
    levels = levels if "Y" in first else levels.T
    size = f"{first} {len(levels)} {second} {levels.shape[1]}"
    pixels = np.dstack([levels] * 3 + [np.full_like(levels, 136)]).tobytes()
    (path := tmp_path / "a.hdr").write_bytes(f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n{size}\n".encode() + pixels)
    np.testing.assert_array_equal(read_hdr(path)[..., 0], upright)


@pytest.mark.parametrize(
    ("lines", "stored_as"),
    [
        ("EXPOSURE=2\nEXPOSURE= 4.0e+00\nFORMAT=32-bit_rle_rgbe", LIGHT * 8),
        ("COLORCORR=1 2 1.5\n\tEXPOSURE=7\nFORMAT=32-bit_rle_rgbe", LIGHT * [1, 2, 1.5]),
        ("EXPOSURE=0\nPRIMARIES=0 0 0 0 0 0 0 0", LIGHT),
        ("FORMAT=32-bit_rle_xyze", LIGHT @ TO_XYZ.T),
    ],
)
def test_a_radiance_header_is_undone(tmp_path, lines, stored_as):
    write_hdr(path := tmp_path / "a.hdr", stored_as, ".hdr")
    path.write_bytes(f"#?RGBE\n{lines}\n\n".encode() + path.read_bytes().partition(b"\n\n")[2])
    np.testing.assert_allclose(read_hdr(path), LIGHT, atol=0.12)


@pytest.mark.parametrize("suffix", [".png", ".heic", ".avif", ".jxl"])
@pytest.mark.parametrize(("curve", "signals"), [(16, (0.38, 0.5807, 0.7518)), (18, (0.38, 0.75, 1.0))])
def test_pq_and_hlg_keep_their_highlights(tmp_path, caplog, suffix, curve, signals):
    """BT.2408's signals for a grey card, reference white and 1,000 nits."""
    bands = np.repeat(signals, (64, 16, 16))[None, :, None].repeat(64, 0).repeat(3, 2)
    levels, path = (bands * 65535).round().astype(np.uint16), tmp_path / f"a{suffix}"
    if suffix == ".heic":
        picture = pillow_heif.from_bytes("RGB;16", (96, 64), levels.tobytes())
        picture.save(path, quality=-1, color_primaries=9, transfer_characteristics=curve, matrix_coefficients=9)
    elif suffix == ".avif":
        path.write_bytes(imagecodecs.avif_encode(levels >> 6, 100, bitspersample=10, primaries=9, transfer=curve))
    else:
        write_by_oiio(path, levels, CICP=(9, curve, 0, 1))
    np.testing.assert_allclose(light(path)[32, [32, 72, 88], 1], np.array([26, 203, 1000]) / 203, rtol=0.03)
    grey, white, peak = read_plate(path).pixels[32, [32, 72, 88], 1].tolist()
    assert (grey, peak) == pytest.approx((100, 255), abs=2) and 215 < white < 240
    assert not caplog.text


@pytest.mark.parametrize("turn", [0, 1, 2])
@pytest.mark.parametrize(("kind", "layout"), [("HEIF", "apple"), ("HEIF", "iso"), ("AVIF", "iso")])
def test_a_gain_map_in_heic_or_avif(caplog, kind, layout, turn):
    levels = Image.new("L", (128, 64))
    levels.paste(255, (0, 0, 64, 32))
    record = iso()[4 + len(ISO) :] if layout == "iso" else None
    about = xmp("HDRGainMap", HDRGainMapVersion=131072, HDRGainMapHeadroom=8)
    content = heif_with_gain_map(kind, Image.new("RGB", (256, 128), (188,) * 3), levels, record, turn, about)
    quarters = np.rot90(light(content), -turn)[32::64, 64::128, 1]
    np.testing.assert_allclose(quarters, [[4, 0.5], [0.5, 0.5]], rtol=0.04)
    assert not caplog.text


def test_a_gain_map_with_large_offsets(tmp_path):
    base, levels = Image.new("RGB", (32, 24), (188,) * 3), Image.new("L", (8, 6), 255)
    content = ultra_hdr(base, levels, GainMapMax=0.01, OffsetSDR=1000, OffsetHDR=1000)
    grey = float(srgb_to_linear(torch.tensor(188 / 255)))
    np.testing.assert_allclose(light(content), (grey + 1000) * 2**0.01 - 1000, rtol=1e-3)


@pytest.mark.parametrize("turned_by", ["both", "exif"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_a_heic_comes_upright(picture, tmp_path, orientation, turned_by):
    def tags(value):
        return exif(Orientation=value).tobytes()

    sideways = stored(picture, orientation)
    heic = pillow_heif.from_bytes("RGB", sideways.size, sideways.tobytes())
    heic.save(buffer := io.BytesIO(), quality=95, exif=tags(orientation if turned_by == "both" else 1))
    (path := tmp_path / "a.heic").write_bytes(buffer.getvalue().replace(tags(1)[6:], tags(orientation)[6:]))
    assert distance(path, picture) < 2
    assert read_photo(path, 40).size == (160, 120)
