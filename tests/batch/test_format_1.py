"""Folders that chromeball 0.1.0 wrote, with `single` on tiny random models and with a head that is not today's."""

import shutil
from pathlib import Path

import pytest

from chromeball import Probe
from chromeball.batch.table import Table

PAINTING = {"method": "single", "canvas": 64, "steps": 1, "ev": 0, "width": 16}


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format1/batch", tmp_path / "old")


def results(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.suffix in (".exr", ".png")}


@pytest.mark.parametrize("table_only", [False, True])
def test_a_job_resumes_where_it_stopped(estimate, old, rows, tiny_hub, write_photo, table_only):
    out = old / ("table" if table_only else "maps")
    options = PAINTING | {"models": tiny_hub, "table_only": table_only}
    options |= {} if table_only else {"keep_balls": out / "balls"}
    files, before = results(out), rows(out)
    write_photo(old / "photos/c.png", 2)
    assert estimate(old / "photos", out, **options) == (1, 2, 0)
    assert estimate(old / "photos", out, **options) == (0, 3, 0)
    assert files.items() <= results(out).items()
    assert not list(out.rglob("*.old*"))
    for path, row in before.items():
        for column in ("sha256", "method", "seed", "job", "fov_degrees", "probe"):
            assert rows(out)[path][column] == row[column]
        assert rows(out)[path]["sh_total"][0] == pytest.approx(row["sh_total"][0], rel=1e-3)


def test_results_of_other_weights_move_aside(estimate, old, rows):
    out = old / "instant"
    earlier, (row,) = (out / "a.exr").read_bytes(), Table(out)
    assert estimate(old / "photos", out, width=16) == (2, 0, 0)
    assert (out / "a.old1.exr").read_bytes() == earlier != (out / "a.exr").read_bytes()
    assert Probe.load(out / "a.old1.exr").record.sha256 == row["sha256"] == rows(out)["a.png"]["sha256"]
    assert str(row["sh_total"][0][0]) in (out / "chromeball.old1.jsonl").read_text()


def test_one_photo_is_redone_and_its_unprovable_result_moves_aside(estimate, old, tiny_hub):
    earlier = (old / "maps/a.exr").read_bytes()
    assert estimate(old / "photos/a.png", old / "maps", **PAINTING, models=tiny_hub) == (1, 0, 0)
    assert (old / "maps/a.old1.exr").read_bytes() == earlier
