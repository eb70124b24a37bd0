"""The one rule for outputs, on its own and through the writers that need no model."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import chromeball
from chromeball import ChromeballError, Probe
from chromeball.files import hashes
from chromeball.files.hdr import read_hdr, write_hdr
from chromeball.files.marks import BLANK_MARK, Role, is_output
from chromeball.files.outputs import Destination, FileKept, Status, read_recipe, save_png, status_of
from chromeball.files.panoramas import list_panoramas
from chromeball.files.walk import find_all
from chromeball.probe.record import Record

FORMATS = pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.exr", "a.hdr", "a.json", "a.csv"])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, level, **options):
    destination = Destination([Path(name)], {"level": level}, **options)
    with destination.writing() as staged:
        (partial,), suffix = staged.values(), Path(name).suffix
        if suffix in (".png", ".jpg"):
            Image.new("RGB", (8, 4), (level,) * 3).save(partial, Image.registered_extensions()[suffix])
        elif suffix in (".exr", ".hdr"):
            write_hdr(partial, np.full((4, 8, 3), level), suffix, destination.exr_attributes)
        else:
            partial.write_text(f'["{BLANK_MARK}", {level}]' if suffix == ".json" else f"level\n{level}\n")
    return Path(name)


def contents():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


def sky(level, source="IMG_0001.jpg"):
    return Probe(np.full((8, 16, 3), level), record=Record(source, str(level) * 64, "instant"))


@FORMATS
def test_the_same_result_is_replaced_and_others_move_aside(name):
    written = [write(name, level).read_bytes() for level in (1, 1, 2, 3)]
    old = [name.replace(".", f".old{number}.") for number in (1, 2)]
    assert contents() == {old[0]: written[1], old[1]: written[2], name: written[3]}
    assert all(status_of(Path(each)) == Status.OURS and is_output(Path(each)) for each in contents())
    write(name, 4, force=True)
    assert len(contents()) == 3


def test_marked_pictures_stay_valid():
    Image.open(write("a.png", 7)).verify()
    assert Image.open(write("a.jpg", 7)).getpixel((0, 0)) == (7, 7, 7)
    assert read_hdr(write("a.hdr", 8)).mean() == pytest.approx(8, rel=0.01)
    assert read_recipe(Path("a.png")) == {"level": 7}


@FORMATS
@pytest.mark.parametrize("touch", ["edited", "foreign", "read-only"])
def test_what_the_user_touched_is_kept_unless_forced(name, touch):
    path = write(name, 1)
    if touch == "read-only":
        path.chmod(stat.S_IREAD)
    else:
        path.write_bytes(path.read_bytes()[:-1] + b"!" if touch == "edited" else b"mine")
    before = contents()
    for level in (1, 2):
        with pytest.raises(FileKept, match="--force"):
            write(name, level)
    assert contents() == before
    assert status_of(write(name, 2, force=True)) == Status.OURS


def test_a_retouched_png_is_kept_whether_or_not_the_editor_keeps_its_text():
    image, text = Image.open(write("a.png", 1)), PngImagePlugin.PngInfo()
    for key, value in image.text.items():
        text.add_text(key, value)
    for info, status in ((text, Status.EDITED), (None, Status.FOREIGN)):
        image.point(lambda level: level + 1).save("b.png", pnginfo=info)
        assert status_of(Path("b.png")) == status


def test_a_failed_write_changes_nothing():
    write("a.png", 1)
    before = contents()
    with pytest.raises(KeyboardInterrupt), Destination([Path("a.png")], {}).writing():
        raise KeyboardInterrupt
    assert (contents(), len(list(Path().iterdir()))) == (before, 1)


def test_a_side_file_that_another_program_holds_open_moves_nothing(monkeypatch):
    """Windows refuses to rename such a file."""
    chromeball.export(sky(1), "usd", "a.usda")
    before, rename = contents(), Path.replace

    def locked(path, target):
        if path.suffix == ".exr":
            raise PermissionError(13, "The file is in use")
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(ChromeballError, match="cannot be written: The file is in use"):
        chromeball.export(sky(2), "usd", "a.usda")
    assert contents() == before


@pytest.mark.parametrize(("first", "second"), [("take 1", "take_1"), ("a", "a_usd"), ("Take 1", "take_1")])
def test_scenes_with_like_names_have_maps_of_their_own(first, second):
    for _ in range(2):
        maps = [
            chromeball.export(sky(level), "usd", f"{name}.usda")[1] for level, name in enumerate((first, second), 1)
        ]
        assert [float(read_hdr(path).mean()) for path in maps] == pytest.approx([1, 2])
    assert len({name.casefold() for name in contents()}) == 4


def test_a_second_cards_export_takes_even_unasked_side_files_aside():
    first = chromeball.export(sky(1), "usd", ".", cube=True)
    main, ambient = chromeball.export(sky(2), "usd", ".")
    assert len([name for name in contents() if ".old1" in name]) == len(first) == len(contents()) - 2
    assert "IMG_0001_usd.old1_ambient.exr" in Path("IMG_0001_usd.old1.usda").read_text()
    assert (ambient.name in main.read_text(), status_of(Path("IMG_0001_usd.old1.usda"))) == (True, Status.OURS)


@pytest.mark.parametrize("suffix", [".exr", ".hdr"])
def test_two_adjustments_both_survive(suffix):
    for strength in (2, 4, 4):
        chromeball.adjust(sky(1), strength=strength).save(f"a{suffix}")
    means = [Probe.load(f"{stem}{suffix}").radiance.mean() for stem in ("a.old1", "a")]
    assert means == pytest.approx([2, 4], rel=0.01)
    assert not Path(f"a.old2{suffix}").exists()


def test_two_estimates_with_one_record_both_survive():
    """As from other weights under the same name."""
    for level in (1, 2):
        Probe.from_parts(sky(level).tensor, None, chromeball.Camera(), sky(1).record).save("a.exr")
    assert sorted(contents()) == ["a.exr", "a.old1.exr"]


def test_the_walk_leaves_out_hidden_folders_passes_and_earlier_results():
    found = ["a.png", "lone.mask.png", "mine.old1.png", "sub/b.exr"]
    passes = ["a.normals.exr", "a.albedo.exr", "A.MASK.png", "sub/b.normals.exr"]
    for path in map(Path, [*found, *passes, ".cache/c.exr", "._a.png"]):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"mine")
    for level in (1, 2):
        save_png(Path("example.png"), Image.new("L", (1, 1)), {"level": level}, role=Role.PHOTO)
    assert sorted(path.as_posix() for path in find_all(Path(), (".png", ".exr"))) == sorted([*found, "example.png"])
    assert list_panoramas(Path("sub")) == {"b": Path("sub/b.exr")}


def test_a_large_file_is_read_once_and_again_when_any_byte_changes(monkeypatch):
    monkeypatch.setattr(hashes, "_LARGE_BYTES", 1000)
    monkeypatch.setattr(hashes, "_SETTLED_SECONDS", -1)
    reads, read = [], hashes._read_hash
    monkeypatch.setattr(hashes, "_read_hash", lambda path: reads.append(path) or read(path))
    path = Path("weights.bin")
    path.write_bytes(bytes(20_000))
    first = hashes.content_hash(path)
    hashes._remembered_hash.cache_clear()  # as in the next process
    assert (hashes.content_hash(path), len(reads)) == (first, 1)
    path.write_bytes(b"\1" + bytes(19_999))
    os.utime(path, (0, 1))
    assert hashes.content_hash(path) != first
