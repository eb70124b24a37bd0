"""Reading clips, and following their cameras."""

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.filming import write_clip
from chromeball.errors import ChromeballError
from chromeball.estimators.shots import open_clip
from chromeball.files.clips import Frame
from chromeball.files.decoded import Coding
from chromeball.files.photos import read_photo
from chromeball.light.rotation import yaw
from chromeball.tracking import geometry
from chromeball.tracking.shots import MOST_KEPT, find_shots

GREY, BLACK = np.full((192, 320, 3), 120, np.uint8), np.zeros((192, 320, 3), np.uint8)


def shots_of(pictures):
    return list(find_shots(Frame(index / 30, each, lambda: None, Coding()) for index, each in enumerate(pictures)))


def end_error(shot, orientations):
    rotations = shot.motion(shot.measured_fov()).rotations
    return geometry.degrees_of(rotations[-1].T @ (orientations[0].T @ orientations[-1]).numpy())


@pytest.mark.parametrize(
    ("name", "codec", "layout", "options"),
    [
        ("a.mp4", "libx264", "yuv420p", None),
        ("a.MOV", "libx265", "yuv420p10le", {"preset": "ultrafast", "crf": "20", "x265-params": "log-level=0"}),
        ("a.mov", "prores", "yuv422p10le", {}),
        ("a.webm", "libvpx-vp9", "yuv420p", {"deadline": "realtime", "cpu-used": "8", "b": "2M"}),
    ],
)
def test_a_compressed_pan_gives_its_lens_rotation_and_exposure(tmp_path, pan, name, codec, layout, options):
    pictures, orientations, stops = pan()
    (shot,) = find_shots(open_clip(write_clip(tmp_path / name, pictures, codec, layout, options), 320))
    assert shot.measured_fov() == pytest.approx(60, abs=1)
    assert end_error(shot, orientations) < 1
    assert np.ptp(stops.numpy()) > 0.3
    assert shot.motion(60).stops[:, 1] == pytest.approx((stops - stops[0]).numpy(), abs=0.1)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_frames_are_upright_and_keep_their_own_times(tmp_path, pan, degrees):
    pictures, times = pan()[0][:4], [0, 20, 90, 110]
    stored = [np.rot90(each, -degrees // 90) for each in pictures]
    clip = open_clip(write_clip(tmp_path / "a.mp4", stored, milliseconds=times, rotation_degrees=degrees), 320)
    frames = list(clip)
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.02, 0.09, 0.11])
    assert clip.size == (320, 192)
    assert np.abs(frames[0].small - pictures[0].astype(int)).mean() < 8


@pytest.mark.parametrize(("curve", "signal", "light"), [("arib-std-b67", 1.0, 4.93), ("smpte2084", 0.7518, 4.93)])
def test_hdr_frames_keep_their_highlights(tmp_path, curve, signal, light):
    levels = np.full((64, 96, 3), 24000, np.uint16)
    levels[16:48, 16:48] = round(65535 * signal)
    tags = {"x264-params": f"transfer={curve}:colorprim=bt2020"}
    (frame,) = open_clip(write_clip(tmp_path / "a.mov", [levels], "libx264", "yuv420p10le", tags), 96)
    photo = read_photo(frame.keep()(), 96, trim=False)
    assert float(photo.hdr[32, 32, 1]) * photo.scale == pytest.approx(light, rel=0.05)


def test_a_damaged_tail_loses_only_the_tail(tmp_path, pan, caplog):
    path = write_clip(tmp_path / "a.mp4", pan()[0], options={"crf": "15", "preset": "veryfast"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    (shot,) = find_shots(open_clip(path, 320))
    assert 10 < len(shot.seconds) < 30 and shot.motion(60).is_tracked.all()
    assert "cut short" in caplog.text


@pytest.mark.parametrize("content", [b"", b"not a video" * 99, b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_is_refused(tmp_path, pan, content):
    write_clip(tmp_path / "other.mp4", pan()[0][:2])
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(ChromeballError, match=r"a\.mp4: (the file is empty|cannot be opened as a video)") as refusal:
        open_clip(tmp_path / "a.mp4", 320)
    assert "Errno" not in str(refusal.value) and str(refusal.value).count("a.mp4") == 1


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("chromeball.errors.find_spec", lambda name: None)
    with pytest.raises(ChromeballError, match=r"chromeball\[clips\]"):
        open_clip(tmp_path / "a.mp4", 320)


@pytest.mark.parametrize("pattern", ["s.%04d.png", "s.####.png"])
def test_a_sequence_is_in_the_order_of_its_numbers(tmp_path, pan, pattern, caplog):
    for number, picture in zip((9998, 9999, 10001), pan()[0], strict=False):
        Image.fromarray(picture).save(tmp_path / f"s.{number}.png")
    (tmp_path / "s.10002.png").write_bytes(b"\x89PNG")
    clip = open_clip(tmp_path / pattern, 320)
    assert [round(frame.seconds * 24) for frame in clip] == [0, 1, 3]
    assert clip.first_frame == 9998 and "s.10002.png" in caplog.text


@pytest.mark.parametrize("second", [{"seed": 1}, {"start": 90}], ids=["another place", "another view"])
def test_a_cut_starts_a_shot(pan, second):
    shots = shots_of(pan()[0] + pan(**second)[0])
    assert [(shot.first, len(shot.seconds)) for shot in shots] == [(0, 30), (30, 30)]


def test_black_between_shots_makes_no_shot_of_its_own(pan):
    shots = shots_of([BLACK] * 6 + pan()[0] + [BLACK] * 6 + pan(1)[0] + [BLACK] * 6)
    assert [shot.kept[0].index for shot in shots] == [6, 42]


def test_a_flash_is_no_cut(pan):
    pictures, orientations, _ = pan()
    (shot,) = shots_of([*pictures[:12], 255 - BLACK, *pictures[13:]])
    assert np.flatnonzero(~shot.motion(60).is_tracked).tolist() == [12]
    assert end_error(shot, orientations) < 1.5


def test_a_blank_wall_is_not_tracked():
    noise = np.random.default_rng(0).integers(0, 4, (12, *GREY.shape), np.uint8)
    (shot,) = shots_of(GREY + noise)
    assert shot.motion(60).is_tracked.sum() == len(shot.kept) == 1


def test_a_long_shot_keeps_a_few_dozen_frames_from_all_its_headings(pan):
    pictures = pan()[0][::2]
    (shot,) = shots_of((pictures + pictures[::-1]) * 5)
    headings = np.degrees([np.arctan2(each.heading[0], -each.heading[2]) for each in shot.kept])
    assert len(shot.kept) == MOST_KEPT and shot.kept[0].index == 0
    assert np.diff(np.sort(headings)).max() < 20 and np.ptp(headings) > 50


def test_parallax_is_not_taken_for_a_turn():
    generator = torch.Generator().manual_seed(0)
    depths = 2 + 8 * torch.rand(150, 1, generator=generator)
    points = torch.cat([torch.rand(150, 2, generator=generator) - 0.5, -torch.ones(150, 1)], 1) * depths
    moved = (points - torch.tensor([0.4, 0.0, -0.3])) @ yaw(6)
    matches = geometry.Matches(
        *((each[:, :2] / each[:, 2:] * torch.tensor([-1, 1])).numpy() for each in (points, moved))
    )
    assert geometry.degrees_of(geometry.relative_rotation(matches, 90).T @ yaw(6).numpy()) < 0.3
    assert geometry.measure_fov([matches]) is None
