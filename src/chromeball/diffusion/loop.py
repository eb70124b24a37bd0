"""The denoising loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from chromeball.progress import track


@dataclass(frozen=True)
class Schedule:
    """A diffusers scheduler, reduced to numbers.

    A multistep solver is linear in its earlier latents and predictions. Running it once on basis vectors gives the
    weights, so a step is then a single product on the device, with nothing for the host to wait for.
    """

    timesteps: list[int]
    levels: list[tuple[float, float]]
    """Of signal and of noise, at each timestep and then after the last, where the picture is clean."""
    weights: Tensor
    """`(steps, 2 * steps)`: each step's result from the latents and the prediction of every step so far."""
    noise_scales: list[float]
    """How much fresh noise a stochastic solver adds to each step's result."""

    @classmethod
    def trace(cls, scheduler: Any, steps: int, skip: int, device: torch.device) -> "Schedule":
        """The last `steps - skip` of a scheduler's `steps`."""
        scheduler.set_timesteps(steps)
        scheduler.set_begin_index(skip)
        timesteps = scheduler.timesteps[skip:]
        basis = torch.eye(2 * len(timesteps) + 1, dtype=torch.float64)[:, None]
        is_stochastic = scheduler.config.get("algorithm_type", "").startswith("sde")
        fresh = {"variance_noise": basis[-1]} if is_stochastic else {}
        results = []
        for step, timestep in enumerate(timesteps):
            latents, prediction = basis[2 * step], basis[2 * step + 1]
            results.append(scheduler.step(prediction, timestep, latents, **fresh).prev_sample)
        rows = torch.cat(results)
        sigmas = [*scheduler.sigmas[skip:-1].tolist(), 0.0]
        levels = [(1 / math.hypot(1, sigma), sigma / math.hypot(1, sigma)) for sigma in sigmas]
        weights = rows[:, :-1].float().to(device)  # Apple's GPUs have no float64
        return cls(timesteps.tolist(), levels, weights, rows[:, -1].tolist())

    def noised(self, clean: Tensor, noise: Tensor, step: int) -> Tensor:
        signal, spread = self.levels[step]
        return torch.add(clean * signal, noise, alpha=spread)

    def with_fresh_noise(self, fresh: Tensor, latents: Tensor, step: int) -> Tensor:
        """As `denoise`'s `constrain`, given one draw of `fresh` noise for each step."""
        return torch.add(latents, fresh[step - 1], alpha=self.noise_scales[step - 1])

    def cleaned(self, latents: Tensor, noise: Tensor, step: int) -> Tensor:
        """The inverse of `noised`."""
        signal, spread = self.levels[step]
        return torch.sub(latents, noise, alpha=spread) / signal


def denoise(
    predict: Callable[[Tensor, int], Tensor],
    schedule: Schedule,
    latents: Tensor,
    constrain: Callable[[Tensor, int], Tensor] = lambda latents, step: latents,
    stop: int | None = None,
) -> Tensor:
    """Clean latents from noisy ones.

    `predict(latents, step)` gives the noise in them. `constrain(latents, step)` may overwrite what is known before
    each later step and at the end. With `stop`, only that many steps run and the result is the last one's prediction.
    """
    steps = stop or len(schedule.timesteps)
    history = latents.new_empty(2 * steps, *latents.shape)
    for step in track(range(steps), "denoising"):
        history[2 * step] = latents
        history[2 * step + 1] = predict(latents, step)
        seen = 2 * step + 2
        latents = constrain(torch.tensordot(schedule.weights[step, :seen], history[:seen], 1), step + 1)
    return schedule.cleaned(history[-2], history[-1], steps - 1) if stop else latents
