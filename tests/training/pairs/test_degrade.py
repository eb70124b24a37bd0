import random

import pytest
import torch
from PIL import Image

from chromeball import ChromeballError
from chromeball.training.pairs.degrade import degrade, highlights, keep_some
from chromeball.training.pairs.shadows import Shadows, generated
from tests.training.pairs.scenes import ball, lamp


def test_seven_in_ten_regions_are_dropped_and_each_goes_whole():
    blocks = torch.zeros(50, 4, 50, 4, 3)
    blocks[:, 0, :, 0], blocks[:, 1, :, 1:3] = 0.2, 0.9  # they touch at a corner
    kept = keep_some(blocks.view(200, 200, 3), random.Random(0)).view_as(blocks)
    shares = kept.sum((1, 3, 4)) / blocks.sum((1, 3, 4))
    assert shares.unique().tolist() == [0, 1]
    assert shares.mean() == pytest.approx(0.3, abs=0.03)


def test_a_highlight_has_the_lamps_colour_and_lies_halfway_to_it():
    _, normals = ball(lamp("right"), size=64)
    shine = highlights(lamp("right") - 0.1, normals, normals.any(-1), random.Random(0))
    brightest = shine.sum(-1).argmax()
    halfway = torch.tensor([1, 0, 0.3]) / 1.044 + torch.tensor([0, 0, 1])
    assert torch.cosine_similarity(normals.view(-1, 3)[brightest], halfway, 0) > 0.99
    assert (shine.view(-1, 3)[brightest] / shine.max()).tolist() == pytest.approx([1, 0.9, 0.7], abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_shadows_have_the_maps_colour_and_the_masks_edge_at_any_exposure(seed):
    _, normals = ball(lamp("top"))
    sky, shadow = torch.tensor([0.5, 1, 2]).expand(32, 64, 3), torch.ones(32, 32, 1)
    shadow[:, 16:] = 0
    albedo, mask = torch.rand(32, 32, 3, generator=torch.Generator().manual_seed(0)) + 0.1, normals.any(-1).float()
    dim, bright = (
        degrade(albedo, normals, mask, lambda gain=gain: gain * sky, lambda: shadow, random.Random(seed))
        for gain in (0.01, 100)
    )
    assert torch.allclose(dim, bright, atol=0.01)
    lit, dark = (dim / albedo)[16, 15:17]
    assert (dark / dark[1]).tolist() == pytest.approx([0.5, 1, 2], rel=0.01)
    assert (dark < 0.93 * lit).all()


def test_generated_shadows_are_mostly_light_or_dark_and_have_both():
    masks = torch.stack([generated(128, random.Random(seed)) for seed in range(40)]).flatten(1)
    assert ((masks == 0) | (masks == 1)).float().mean() > 0.7
    assert 0.05 < masks.mean(1).min() < masks.mean(1).max() < 0.95


def test_a_users_masks_are_cropped_and_a_bad_one_is_named_once(tmp_path, caplog):
    good, bad = tmp_path / "good.png", tmp_path / "bad.png"
    Image.linear_gradient("L").point(lambda level: 60 if level < 128 else 200).resize((90, 60), 0).save(good)
    bad.write_text("no")
    shadows = Shadows([bad, good])
    masks = torch.stack([shadows(32, random.Random(seed)) for seed in range(12)]).flatten(1)
    assert masks.amin(1).max() < 0.05 and masks.amax(1).min() > 0.95
    assert len(masks.unique(dim=0)) == 12
    assert caplog.text.count("bad.png") == 1
    with pytest.raises(ChromeballError, match="none of the shadow masks"):
        Shadows([bad])(32, random.Random(0))
