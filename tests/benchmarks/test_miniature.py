"""The miniature's own logic. The whole run takes hours, and its results are in docs/results.md."""

import pytest
import torch
from PIL import Image

from benchmarks.miniature.claims import darkening
from benchmarks.miniature.fitting import fit
from benchmarks.miniature.pictures import PLACE


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path):
    def learn(name, stop=None):
        torch.manual_seed(0)
        model = torch.nn.Conv2d(8, 8, 3, padding=1)

        def loss(step):
            if step == stop:
                raise KeyboardInterrupt
            pixels = torch.randn(4, 8, 4, 4)
            return (model(pixels) - pixels).square().mean()

        fit(model, loss, 200, 0.05, tmp_path / name)
        return model.weight, loss(0)

    whole, error = learn("whole.pt")
    with pytest.raises(KeyboardInterrupt):
        learn("cut.pt", stop=150)
    assert torch.equal(learn("cut.pt")[0], whole)
    assert error < 0.01


def test_darkening_is_in_stops_and_notices_a_step_up(tmp_path):
    for scene, stops in {"even": (0, 2.5, 5), "uneven": (0, 4, 3)}.items():
        for ev, down in zip((0, -2.5, -5), stops, strict=True):
            level = round(255 * 2 ** (-down / 2.4))
            Image.new("RGB", (PLACE.size, PLACE.size), (level,) * 3).save(tmp_path / f"{scene}__yaw000_ev{ev}.png")
    found = darkening(tmp_path, (0, -2.5, -5))
    assert [found[name].value for name in ("-2.5", "-5", "steady")] == pytest.approx([3.25, 4, 0.5], abs=0.03)
