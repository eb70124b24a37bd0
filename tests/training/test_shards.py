import json
import shutil
from collections import Counter

import pytest
import torch
import webdataset

from chromeball import ChromeballError
from chromeball.training.dataset import Dataset
from tests.training.toys import Points, build, write_sources


@pytest.fixture
def sources(tmp_path):
    return write_sources(tmp_path / "sources", [0, 0, 0, 0, 0, 1, 1])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def numbers(folder):
    data = Dataset(folder, "points")
    return [data[index]["json"]["number"] for index in range(len(data))]


class Interrupted(Points):
    def samples(self, number, seed):
        yield from super().samples(number, seed)
        if number == 3:
            raise KeyboardInterrupt


def test_webdataset_reads_what_we_read(sources, tmp_path):
    folder = build(tmp_path / "data", sources)
    theirs = list(webdataset.WebDataset(sorted(map(str, folder.glob("*.tar"))), shardshuffle=False).decode("rgb8"))
    ours = Dataset(folder, "points")
    assert len(ours) == len({sample["__key__"] for sample in theirs}) == 14
    for index, sample in enumerate(theirs):
        assert ours[index]["json"] == sample["json"] == {"number": index // 2}
        assert all((ours[index][part].numpy() == sample[part]).all() for part in ("png", "x.npy"))


def test_an_interrupted_build_resumes_to_the_same_bytes(sources, tmp_path):
    with pytest.raises(KeyboardInterrupt, match="resume"):
        build(tmp_path / "data", sources, Interrupted)
    with pytest.raises(ChromeballError, match=r"shard-000001\.tar: is missing"):
        Dataset(tmp_path / "data", "points")
    (tmp_path / "data" / ".0123456789abcdef.partial").write_text("what a kill leaves")
    (tmp_path / "data" / "shard-000001.tar").write_text("a shard whose index was never written")
    first = (tmp_path / "data" / "shard-000000.tar").stat().st_ino
    assert contents(build(tmp_path / "data", sources)) == contents(build(tmp_path / "whole", sources))
    assert (tmp_path / "data" / "shard-000000.tar").stat().st_ino == first
    build(tmp_path / "data", sources, maker=pytest.fail)  # with nothing to do, nothing is started


def test_parts_of_a_job_add_up_to_the_whole(sources, tmp_path):
    assert len(list(build(tmp_path / "data", sources, shard="1/3").glob("*.tar"))) == 1
    for part in ("2/3", "0/3"):
        build(tmp_path / "data", sources, shard=part)
    assert contents(tmp_path / "data") == contents(build(tmp_path / "whole", sources))


def test_a_bad_source_is_named_and_skipped_until_it_is_mended(sources, tmp_path, caplog):
    sources[2].path.write_text("two")
    for _ in range(2):
        caplog.clear()
        assert set(numbers(build(tmp_path / "data", sources))) == {0, 1, 3, 4, 5, 6}
        assert "2.txt: not a number" in caplog.text
    sources[2].path.write_text("2")
    assert contents(build(tmp_path / "data", sources)) == contents(build(tmp_path / "whole", sources))


def test_it_mixes_with_nothing_else(sources, tmp_path):
    before = contents(build(tmp_path / "data", sources))
    with pytest.raises(ChromeballError, match=r"other settings \(size was \[4, 5\], not 6\)"):
        build(tmp_path / "data", sources, settings={"size": 6})
    with pytest.raises(ChromeballError, match="other sources"):
        build(tmp_path / "data", sources[::-1])
    sources[0].path.write_text("9")
    with pytest.raises(ChromeballError, match=r"0\.txt: is not the file"):
        build(tmp_path / "data", sources)
    assert contents(tmp_path / "data") == before

    with pytest.raises(ChromeballError, match="holds other files"):
        build(tmp_path / "sources", sources)
    (tmp_path / "sources" / "dataset.json").write_text('{"mine": 1}')
    with pytest.raises(ChromeballError, match="not chromeball's"):
        build(tmp_path / "sources", sources)
    assert len(contents(tmp_path / "sources")) == 8


def test_a_failed_start_does_not_claim_the_folder(sources, tmp_path):
    sources[0].path.write_text("none")
    with pytest.raises(ChromeballError, match="none of the 1 sources"):
        build(tmp_path / "data", sources[:1])
    assert len(numbers(build(tmp_path / "data", sources[1:], settings={"size": 6}))) == 12


def test_damage_is_found_and_mended(sources, tmp_path):
    folder = build(tmp_path / "data", sources)
    before, shard = contents(folder), folder / "shard-000001.tar"
    shard.write_bytes(shard.read_bytes().replace(b'"number": 2', b'"number": 8'))
    with pytest.raises(ChromeballError, match=r"shard-000001\.tar: is damaged"):
        numbers(folder)
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(ChromeballError, match="cut short"):
        numbers(folder)
    assert contents(build(folder, sources)) == before

    other = build(tmp_path / "other", sources, settings={"size": 6})
    shutil.copy(other / "shard-000001.json", folder)
    with pytest.raises(ChromeballError, match="another dataset"):
        numbers(folder)
    with pytest.raises(ChromeballError, match="is a dataset for points"):
        Dataset(other, "turbo")
    (other / "dataset.json").write_text(json.dumps({"chromeball": 2}))
    with pytest.raises(ChromeballError, match="format 2"):
        numbers(other)


def test_groups_are_drawn_evenly_and_each_is_used_up_before_it_repeats(sources, tmp_path):
    data = Dataset(build(tmp_path / "data", sources), "points")
    order = [data.draw(0, position)["json"]["number"] for position in range(40)]
    assert Counter(order[0:20:2]) == Counter(order[20::2]) == dict.fromkeys(range(5), 2)
    assert Counter(order[1::2]) == {5: 10, 6: 10}
    assert order[0:20:2] != order[20::2]
    assert order != [data.draw(1, position)["json"]["number"] for position in range(40)]
    assert torch.equal(Dataset(tmp_path / "data", "points").draw(0, 33)["png"], data.draw(0, 33)["png"])


def test_a_mended_mask_brings_its_source_back_and_a_changed_one_is_refused(sources, tmp_path):
    class Masked(Points):
        def read(self, source):
            if any(path.read_bytes().startswith(b"?") for path in source.beside):
                raise ChromeballError("its mask is damaged")
            return super().read(source)

    mask = tmp_path / "mask"
    sources[0] = sources[0]._replace(beside=(mask,))
    mask.write_bytes(b"?" + bytes(20_000))
    assert 0 not in numbers(build(tmp_path / "data", sources, Masked))
    mask.write_bytes(b"1" + bytes(20_000))
    assert 0 in numbers(build(tmp_path / "data", sources, Masked))
    mask.write_bytes(b"2" + bytes(20_000))
    with pytest.raises(ChromeballError, match="or a file beside it: is not the file"):
        build(tmp_path / "data", sources, Masked)
