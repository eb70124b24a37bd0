import itertools

import pytest
import torch

from chromeball.training.pairs.smoothing import _features, _typical, l0_smooth, l1_flatten


def two_colours():
    """Red and blue, side by side; and the same with a ramp of shading and noise."""
    clean = torch.tensor([[0.8, 0.3, 0.2], [0.2, 0.4, 0.8]]).repeat_interleave(15, 0).expand(23, 30, 3)
    noise = 0.01 * torch.randn(23, 30, 1, generator=torch.Generator().manual_seed(0))
    return clean, clean + torch.linspace(-0.03, 0.03, 23)[:, None, None] + noise


def l0_energy(result, picture, weight):
    slopes = result.diff(dim=0, append=result[-1:]).abs() + result.diff(dim=1, append=result[:, -1:]).abs()
    return (result - picture).square().sum() + weight * (slopes.sum(-1) > 3e-3).sum()


def l1_energy(result, picture, weight, distant=0.0):
    """From every pair of pixels, with none of the solver's shifts."""
    places = torch.tensor(list(itertools.product(*map(range, picture.shape[:2])))).float()
    counted, typical = (torch.cdist(places, places, p=torch.inf) <= 5).float(), _typical(picture)
    counted[typical[:, None], typical] += distant
    looks, colours = _features(picture).flatten(0, 1), result.flatten(0, 1)
    pairs = counted * (-0.5 * torch.cdist(looks, looks) ** 2).exp() * torch.cdist(colours, colours, p=1)
    return (result - picture).square().sum() / 2 + weight * pairs.sum() / 2


@pytest.mark.parametrize(("smooth", "energy"), [(l0_smooth, l0_energy), (l1_flatten, l1_energy)])
def test_filters_lower_their_energy_flatten_shading_and_keep_the_edge(smooth, energy):
    clean, picture = two_colours()
    result = smooth(picture, 0.02)
    assert energy(result, picture, 0.02) < 0.2 * energy(picture, picture, 0.02)
    assert (result - clean).abs().max() < 0.015 < (picture - clean).abs().mean()


@pytest.mark.parametrize("distant", [0.0, 0.5])
def test_l1_flattening_ends_at_the_minimum_of_its_energy(distant):
    picture, weight = two_colours()[1][:, 10:20].contiguous(), 2e-4
    result = l1_flatten(picture, weight, distant, steps=300)
    rival, least = result.clone().requires_grad_(), l1_energy(result, picture, weight, distant)
    descent = torch.optim.Adam([rival], 1e-4)
    for _ in range(40):
        descent.zero_grad()
        (energy := l1_energy(rival, picture, weight, distant)).backward()
        descent.step()
        assert energy > 0.998 * least


def test_cielab_of_red():
    assert (_features(torch.tensor([1.0, 0, 0])) / torch.tensor([0.1, 6 / 11, 6 / 11])).tolist() == pytest.approx(
        [53.24, 80.09, 67.2], abs=0.05
    )
