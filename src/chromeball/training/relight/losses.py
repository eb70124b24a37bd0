"""IC-Light's two losses."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from chromeball.relighting.trained.model import MapModel, perceptron


class Latents(NamedTuple):
    """A batch."""

    target: Tensor
    subject: Tensor
    mask: Tensor
    """`(batch, 1, rows, columns)`, from 0 to 1."""
    maps: Tensor
    """`(3, batch, 32, 32, 3)`: each light, and the two parts that add up to it."""


class Merger(nn.Module):
    """The paper's phi: at each latent cell, the prediction under two lights from the predictions under each.

    Light adds, but latents and their noise do not, so the sum is learnt.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = perceptron([2 * channels, 128, 128, 128, 128, channels])

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.layers(torch.cat([first, second], 1).movedim(1, -1)).movedim(-1, 1).float()


def losses(
    model: MapModel, merger: Merger | None, weight: float, batch: Latents, generator: torch.Generator
) -> dict[str, Tensor]:
    """A photo has no picture under a part of its light, so all three passes share the whole's noisy latents."""
    noise = torch.randn(batch.target.shape, generator=generator).to(batch.target.device)
    draws = torch.rand(len(noise), generator=generator).to(noise.device)
    noisy, times, wanted = model.corrupt(batch.target, noise, draws)
    passes = 1 if merger is None else 3
    noisy, subject, times = (torch.cat([each] * passes) for each in (noisy, batch.subject, times))
    whole, *parts = model(noisy, subject, batch.maps[:passes].flatten(0, 1), times).chunk(passes)
    diffusion = F.mse_loss(whole, wanted)
    if merger is None:
        return {"loss": diffusion, "diffusion": diffusion}
    consistency = (batch.mask * (wanted - merger(*parts))).square().mean()
    return {"loss": diffusion + weight * consistency, "diffusion": diffusion, "consistency": consistency}
