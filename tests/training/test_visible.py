import random

import torch

from chromeball.light.frame import direction, sample, spot
from chromeball.synthetic.assets import Assets
from chromeball.synthetic.lamplit import lamplit_photos
from chromeball.training.visible import blob_cases, fit_blob_weights, panorama_photos


def test_a_rendered_rooms_lamps_are_where_its_labels_say():
    rng, assets, contrasts = random.Random(0), Assets(), []
    for photo in (photo for _ in range(2) for photo in lamplit_photos(assets, rng, 3)):
        points = photo.camera.project(photo.towards)
        is_seen = (points.abs() < 1).all(-1) & (photo.shares > 0.05)
        contrasts.append(sample(photo.linear, points[is_seen])[:, 1] / photo.linear[..., 1].median())
        assert photo.shares.max() <= 1.001
    assert torch.cat(contrasts).median() > 5


def test_fitted_weights_tell_a_sun_from_a_faint_patch_in_a_scene_that_they_have_not_seen():
    def cases(seed):
        rng = random.Random(seed)
        sun, patch = (direction(torch.tensor(azimuth), torch.tensor(rng.uniform(0.2, 0.4))) for azimuth in (0.0, 0.4))
        brightness = 0.02 + 5 * spot(sun, 1, 128) + (spot(patch, 4, 128) > 1) * 0.6
        return list(blob_cases(panorama_photos(brightness[..., None].expand(-1, -1, 3), rng, 8)))

    weights, unseen = fit_blob_weights(cases(0) + cases(1)), cases(2)
    odds = torch.tensor([sum(weights[name] * value for name, value in case.features.items()) for case in unseen])
    is_key = torch.tensor([case.is_key for case in unseen])
    assert odds[is_key].mean() > 0 > odds[~is_key].mean()
