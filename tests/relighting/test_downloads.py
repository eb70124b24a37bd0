import numpy as np
import pytest

import chromeball
from chromeball.models import table
from tests.loopback_hub import serving
from tests.relighting.standins import QUICK

PHOTO = np.full((24, 24, 3), 220, np.uint8)
SKY = chromeball.Probe(np.ones((8, 16, 3), np.float32))
MARIGOLD = [table.MARIGOLD_NORMALS, table.MARIGOLD_ALBEDO]


@pytest.mark.parametrize(
    ("function", "options", "checkpoints"),
    [
        (chromeball.relight, QUICK, [table.MATTE, table.SD15, table.IC_LIGHT["fc"]]),
        (chromeball.estimate, {"method": "shading", "width": 16}, MARIGOLD),
        (chromeball.normals, QUICK, [table.MATTE, table.SD15, table.IC_LIGHT["fbc"]]),
        (chromeball.relight, {"method": "physical", "probe": SKY, "surfaces": "marigold"}, [table.MATTE, *MARIGOLD]),
    ],
)
def test_all_that_a_job_downloads_is_announced_at_once(
    hub, tmp_path, monkeypatch, caplog, function, options, checkpoints
):
    caplog.set_level("INFO", "chromeball")
    with serving(hub, tmp_path, monkeypatch) as served:
        function(PHOTO, device="cpu", **options)
    (announcement,) = [message for message in caplog.messages if message.startswith("downloading")]
    assert announcement.endswith(", ".join(each.repo for each in checkpoints))
    assert len(served.downloads) == sum(len(each.files) for each in checkpoints)


def test_without_the_extra_nothing_is_downloaded(hub, tmp_path, monkeypatch):
    monkeypatch.setattr("chromeball.errors.find_spec", lambda name: None)
    with (
        serving(hub, tmp_path, monkeypatch) as served,
        pytest.raises(chromeball.ChromeballError, match=r"chromeball\[matte\].*--matte FILE"),
    ):
        chromeball.relight(PHOTO, device="cpu")
    assert not served.connections
