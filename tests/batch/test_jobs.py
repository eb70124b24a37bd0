from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from chromeball import ChromeballError, Probe, save_preview
from chromeball.batch.jobs import Listing
from chromeball.files.hdr import write_hdr
from chromeball.probe.record import Record


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".exr":
            write_hdr(path, np.ones((2, 3, 3)), ".exr")
        else:
            Image.new("RGB", (4, 4)).save(path, "PNG")


def plan(*sources, output=None):
    jobs = Listing([Path(source) for source in sources], output and Path(output)).jobs()
    return {job.photo.as_posix(): job.output.as_posix() for job in jobs}


def finished(photo, path):
    probe = Probe(np.ones((2, 4, 3)), record=Record(photo, method="instant"))
    probe.save(path)
    return probe


def test_names_keep_their_dots_and_clashes_keep_their_suffixes():
    touch("shot.v1.jpg", "a.jpg", "A.PNG", "linear.exr", "notes.txt", "._a.jpg")
    expected = {
        "shot.v1.jpg": "shot.v1.exr",
        "a.jpg": "a.jpg.exr",
        "A.PNG": "A.PNG.exr",
        "linear.exr": "linear.exr.exr",
    }
    assert plan(".") == expected


def test_a_later_run_keeps_to_the_names_of_an_earlier_one():
    touch("a.jpg", "a.png", "b.jpg")
    finished("a.jpg", "a.exr")
    finished("b.jpg", "b.jpg.exr")
    assert plan("a.png") == {"a.png": "a.png.exr"}
    assert plan(".") == {"a.jpg": "a.exr", "a.png": "a.png.exr", "b.jpg": "b.jpg.exr"}


def test_no_output_takes_another_photos_name():
    touch("a.jpg", "a.jpg.png", "b.jpg", "B.jpg", "c.jpg", "c.1.jpg", "sub/c.exr")
    outputs = ["B.jpg.exr", "a.exr", "a.jpg.png.exr", "b.jpg.exr", "c.1.exr", "c.jpg.exr", "sub/c.exr"]
    assert list(plan(".", output="sub").values()) == [f"sub/{name}" for name in outputs]


def test_its_own_outputs_are_not_photos():
    touch("a.jpg")
    save_preview(finished("a.jpg", "a.exr"), "renamed.png")
    finished("a.jpg", "a.hdr")
    assert plan(".") == {"a.jpg": "a.exr"}


def test_an_output_folder_mirrors_the_tree():
    touch("in/a.jpg", "in/deep/a.jpg")
    Path("in/loop").symlink_to("..")
    assert plan("in", "in/a.jpg", output="out") == {"in/a.jpg": "out/a.exr", "in/deep/a.jpg": "out/deep/a.exr"}


def test_impossible_requests_are_refused():
    touch("x/a.jpg", "y/a.jpg")
    Path("empty").mkdir()
    for sources, output, cause in [
        (["x", "y"], "out", "would both be written"),
        (["x", "y"], "one.exr", "must be a folder"),
        (["x"], "out.png", "saved as .exr"),
        (["empty"], None, "no photos"),
    ]:
        with pytest.raises(ChromeballError, match=cause):
            plan(*sources, output=output)
