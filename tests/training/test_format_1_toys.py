"""A dataset and a run of three steps that chromeball 0.1.0 made from the toys."""

import csv
import shutil
from pathlib import Path

import pytest

from chromeball import ChromeballError
from chromeball.training.dataset import Dataset
from chromeball.training.shards import DatasetSource
from tests.training.toys import build, fit


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format1/training", tmp_path / "old")


def sources(old):
    return [DatasetSource(old / f"sources/{number}.txt", str(number)) for number in range(3)]


def test_a_dataset_opens_and_resumes(old):
    whole = Dataset(old / "dataset", "points")
    assert [whole[index]["json"]["number"] for index in range(len(whole))] == [0, 0, 1, 1, 2, 2]
    build(old / "dataset", sources(old), maker=pytest.fail)
    (old / "dataset/shard-000001.tar").unlink()
    assert len(Dataset(build(old / "dataset", sources(old)), "points")) == 6
    (old / "sources/0.txt").write_text("7")
    with pytest.raises(ChromeballError, match="is not the file"):
        build(old / "dataset", sources(old))


def test_a_dataset_with_a_weaker_hash_in_its_settings_resumes(old):
    settings = {"size": (4, 5), "weights": "whole"}
    with pytest.raises(ChromeballError, match="weights was None"):
        build(old / "dataset", sources(old), settings=settings)
    build(old / "dataset", sources(old), pytest.fail, settings, format_1_settings={"weights": None})


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_run_resumes_even_after_a_spreadsheet_saved_its_log(old, separator):
    log = old / "run/losses.csv"
    lines = log.read_text().replace(",", separator).splitlines()
    log.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    fit(old / "dataset", old / "run", steps=6)
    assert log.read_text("utf-8-sig").splitlines()[:4] == lines
    rows = list(csv.reader(log.read_text("utf-8").splitlines()[4:]))
    assert [row[0] for row in rows] == ["4", "5", "6"]
    assert float(rows[-1][1]) == pytest.approx(1.05073, rel=1e-3)  # as 0.1.0 goes on


def test_going_on_with_a_run_leaves_a_read_only_result_alone(old):
    (old / "run/line.safetensors").chmod(0o444)
    with pytest.raises(ChromeballError, match="is read-only"):
        fit(old / "dataset", old / "run", steps=6)
