"""Real files of each kind, against their right values."""

import numpy as np
import pytest

import chromeball
from chromeball.files.hdr import read_hdr
from chromeball.files.photos import read_photo
from chromeball.files.plates import read_plate


@pytest.mark.parametrize(
    ("name", "fov"), [("canon_focal_plane", 19.3), ("pixel_zoomed", 36.4), ("iphone_zoomed", 36.8)]
)
def test_fields_of_view(samples, name, fov):
    assert read_photo(samples / f"{name}.jpg", 64).fov_degrees == pytest.approx(fov, abs=0.06)


@pytest.mark.parametrize("border", ["letterbox", "pillarbox", "white_border"])
def test_a_border_leaves_the_same_picture(samples, border):
    assert read_photo(samples / f"street_{border}.png", 341).image == read_photo(samples / "street.png", 341).image


def test_an_iphones_heic_has_highlights(samples, caplog):
    photo = read_photo(samples / "iphone_gain_map.heic", 320)
    assert photo.has_gain_map and (photo.hdr * photo.scale).max() > 1.2
    assert not caplog.text


def test_pq_looks_like_the_base_picture_and_holds_what_its_gain_map_does(samples, caplog):
    pq, mapped = (read_photo(samples / f"seine_{name}.avif", 400) for name in ("hdr_rec2020", "sdr_gainmap_srgb"))
    assert np.abs(np.asarray(pq.image, float) - np.asarray(mapped.image)).mean() < 14
    ours, theirs = (photo.hdr * photo.scale for photo in (pq, mapped))
    assert min(ours.max(), theirs.max()) > 2
    assert (ours - theirs).abs().mean() < 0.1 * theirs.mean()
    assert not caplog.text


def test_a_colour_interop_id(samples):
    np.testing.assert_allclose(
        chromeball.Probe.load(samples / "acescg_oiio.exr").radiance[0, 0], (0.8, 0.1, 0.05), 2e-3
    )


@pytest.mark.parametrize(("name", "tolerance"), [("XYZ", 0.002), ("Rec709_YC", 0.03)])
def test_other_encodings_of_an_exr(samples, name, tolerance):
    ours, right = read_hdr(samples / f"{name}.exr"), read_hdr(samples / "Rec709.exr")
    assert (ours - right).abs().mean() < tolerance * right.mean()
    np.testing.assert_allclose(ours.mean((0, 1)), right.mean((0, 1)), rtol=0.01)


def test_radiance_orders_and_exposure(samples):
    first, *others = (
        chromeball.Probe.load(samples / f"{name}.hdr").radiance for name in ("exposure", "flipX", "flipY")
    )
    assert first[:32, :, 2].mean() > first[-32:, :, 2].mean()  # the sky is up
    for other in others:
        np.testing.assert_array_equal(first, other)


@pytest.mark.parametrize("layout", ["planar-16", "contig-12"])
def test_tiff_layouts(samples, layout):
    ours, right = (read_plate(samples / f"flower-rgb-{each}.tif") for each in (layout, "contig-16"))
    assert np.abs(ours.pixels.astype(int) - right.pixels).max() <= 17
    assert np.abs(np.asarray(ours.photo.image, int) - np.asarray(right.photo.image)).max() <= 1


def test_a_grey_pngs_transparent_key(samples):
    assert read_plate(samples / "tbwn0g16.png").pixels[[0, 16], [0, 16], 3].tolist() == [0, 65535]
    assert read_photo(samples / "tbwn0g16.png", 32).image.getpixel((0, 0)) == (128, 128, 128)


def test_no_real_photo_is_trimmed(shared):
    assert [path.name for path in (shared / "photos").glob("*.jpg") if read_photo(path, 320).scene] == []
