"""Random numbers for a whole batch."""

import torch
from torch import Tensor


class Dice:
    """Each throw gives one number for each photo, on the device, and all follow from a generator on the CPU."""

    def __init__(self, photos: int, generator: torch.Generator, device: torch.device) -> None:
        self.photos, self.device = photos, device
        self.generator = torch.Generator(device).manual_seed(int(torch.randint(2**62, (), generator=generator)))

    def uniform(self, low: float, high: float) -> Tensor:
        return low + (high - low) * torch.rand(self.photos, generator=self.generator, device=self.device)

    def normal(self, mean: float, deviation: float) -> Tensor:
        return mean + deviation * self.noise(self.photos)

    def happens(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def sometimes(self, probability: float, values: Tensor, otherwise: Tensor | float = 0.0) -> Tensor:
        return torch.where(self.happens(probability), values, otherwise)

    def index(self, count: int) -> Tensor:
        return torch.randint(count, (self.photos,), generator=self.generator, device=self.device)

    def noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.device)
