"""Pictures that come from memory, and the host program that they come from."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import chromeball
from chromeball.errors import ChromeballError
from chromeball.files.hdr import write_hdr
from chromeball.files.passes import read_matte, read_normals
from chromeball.files.photos import read_photo
from chromeball.files.plates import read_plate
from chromeball.files.subjects import read_subject
from tests.files.samples import dng, ultra_hdr


class Stream(io.RawIOBase):
    """As a pipe or a download is: it can be read once."""

    def __init__(self, content):
        self.readinto = io.BytesIO(content).readinto


def test_tensors_in_any_usual_form(picture):
    levels = torch.tensor(np.asarray(picture))
    shares = levels.permute(2, 0, 1) / 255
    for tensor in (
        levels,
        levels.long(),
        shares,
        shares[None].double(),
        shares.clone().requires_grad_(),
        shares.half(),
    ):
        assert read_photo(tensor, 1000).image == picture
    assert np.abs(read_plate(shares.bfloat16()).pixels - levels.numpy().astype(int)).max() <= 1
    assert read_matte(shares[:1]).shape == (120, 160)
    assert read_normals(2 * shares - 1).shape == (120, 160, 3)


def test_floats_a_rounding_error_out_of_range():
    assert read_plate(np.float32([[-1e-6, 1 + 1e-6]])).pixels[0, :, 0].tolist() == [0, 255]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".heic", ".exr", ".dng"])
def test_bytes_and_files_give_what_the_path_does(picture, tmp_path, suffix):
    path, shares = tmp_path / f"a{suffix}", np.asarray(picture, np.float32) / 255
    if suffix == ".exr":
        write_hdr(path, np.dstack([shares, shares[..., 0]]), suffix)
    elif suffix in (".jpg", ".dng"):
        path.write_bytes(dng(shares) if suffix == ".dng" else ultra_hdr(picture, picture))
    else:
        picture.save(path)
    right, content = read_photo(path, 80), path.read_bytes()
    with path.open("rb") as file:
        file.read(5)
        for source in (content, bytearray(content), file, Stream(content)):
            photo = read_photo(source, 80)
            assert (photo.image, photo.sha256, photo.scale, photo.name) == (
                right.image,
                right.sha256,
                right.scale,
                None,
            )
    assert read_subject(Stream(content)).matte.equal(read_subject(path).matte)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "^the photo: the file is empty"),
        (b"no picture", "^the photo: not a picture"),
        (b"v/1\x01 cut short", "^the photo: [^/]*$"),
        (io.StringIO("a"), "open it with 'rb'"),
        (3, "not int"),
    ],
)
def test_what_is_no_picture_is_named_so(source, message):
    with pytest.raises(ChromeballError, match=message):
        read_photo(source, 50)


def test_pillows_numeric_modes(picture):
    grey = picture.convert("L")
    levels = np.asarray(grey)
    wide = levels.astype(np.uint16) * 257
    made = [Image.fromarray(each) for each in (np.float32(levels / 255), wide, wide.astype(np.int32))]
    for image in (grey.convert("F"), grey.convert("I"), grey.convert("I;16"), *made):
        assert read_photo(image, 1000).image == grey.convert("RGB")
    with pytest.raises(ChromeballError, match="mode F must run"):
        read_photo(Image.fromarray(np.float32(levels / 50)), 50)


def test_wide_integers_with_fewer_bits(picture):
    levels = np.array(picture).astype(np.uint16)
    assert read_photo(levels, 1000).image == picture
    with pytest.raises(ChromeballError, match="10- or 12-bit"):
        read_photo(levels * 16, 1000)
    clipping = levels * 16
    clipping[0, 0] = 4095
    assert np.abs(np.asarray(read_photo(clipping, 1000).image, int) - levels)[1:].max() <= 1


def test_a_closed_image_gets_one_line(photo):
    with Image.open(photo) as never_decoded:
        pass
    with Image.open(photo) as decoded:
        decoded.load()
    assert read_photo(decoded, 50).size == (160, 120)
    decoded.close()
    with photo.open("rb") as file:
        without_its_file = Image.open(file)
    for image in (never_decoded, decoded, without_its_file):
        with pytest.raises(ChromeballError, match="is closed"):
            read_plate(image)


def test_the_digest_is_of_the_pixels_at_any_size(picture):
    pixels = np.array(picture)
    digests = {read_photo(picture, 20).sha256, read_photo(pixels, 1000).sha256, read_plate(picture).photo.sha256}
    assert len(digests) == 1
    pixels[7, 7, 0] += 1
    assert read_photo(pixels, 20).sha256 not in digests


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".avif", ".heic"])
def test_the_hosts_size_limit_is_not_ours(picture, tmp_path, monkeypatch, suffix):
    picture.resize((800, 120)).save(tmp_path / f"a{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert read_photo(tmp_path / f"a{suffix}", 90).image.size == (90, 30)
    assert Image.MAX_IMAGE_PIXELS == 1000


HOST = """
import sys, warnings
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
from chromeball.files.plates import read_plate
read_plate(sys.argv[1])
assert Image.MAX_IMAGE_PIXELS == limit and "HEIF" not in Image.OPEN
assert not [each for each in warnings.filters if "PIL" in str(each)]
"""


def test_pillow_is_left_as_it_was(picture, tmp_path):
    picture.save(tmp_path / "a.heic")
    subprocess.run([sys.executable, "-c", HOST, tmp_path / "a.heic"], check=True)


def test_the_api_takes_numpys_numbers(picture, tmp_path):
    estimator = chromeball.Estimator("instant", width=np.int64(64), seed=np.uint8(3))
    probe = estimator(torch.tensor(np.asarray(picture)), fov=np.float32(50))
    assert chromeball.Probe.load(probe.save(tmp_path / "a.exr")).record.seed == 3
    assert len(estimator(torch.rand(2, 3, 30, 40))) == 2
    picture.save(tmp_path / "b.png")
    chromeball.estimate_folder(tmp_path / "b.png", tmp_path, method="instant", width=np.int32(32), fov=np.int64(50))
    chromeball.export(chromeball.resize(probe, np.int64(32)), "usd", tmp_path, width=np.int64(16))
    placing = {"at": np.array([80, 110]), "size": np.float32(0.3), "spin": np.int64(5), "turn": np.int64(9)}
    stream = Stream((tmp_path / "b.png").read_bytes())
    chromeball.insert(stream, "grey", None, tmp_path, quality="draft", method="instant", **placing)
    passes = {"normals": torch.tensor([0.0, 0, 1]).expand(120, 160, 3), "albedo": torch.ones(3, 120, 160)}
    options = {"seed": np.int64(1), "roughness": np.float32(0.5), "matte": torch.ones(120, 160)}
    content = (tmp_path / "b.png").read_bytes()
    assert chromeball.relight(content, method="physical", probe=probe, **passes, **options).save(tmp_path).exists()
