"""When `--fast` records the window's surroundings, and what it records them from.

One recording serves a span of steps. Taken at the span's start, it would be too noisy for every later step, and those
errors add up to a tint. So it is taken from the span's middle step, where they cancel. That step has yet to come, but
outside the ball its latents are known, and inside they can be foreseen from the model's latest guess.
"""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

import torch
from torch import Tensor

from chromeball.diffusion.loop import Schedule
from chromeball.diffusion.window import LatentWindow, Mode


def refresh_spans(loras: Sequence[str], count: int) -> list[range]:
    """The steps that each recording serves, given each step's LoRA. They are even, and none crosses a swap."""
    lengths = [len(list(run)) for _, run in groupby(loras)]
    shares = [1] * len(lengths)
    for _ in range(min(count, len(loras)) - len(lengths)):
        shares[max(range(len(lengths)), key=lambda run: lengths[run] / shares[run])] += 1
    starts = [
        sum(lengths[:run]) + length * index // share
        for run, (length, share) in enumerate(zip(lengths, shares, strict=True))
        for index in range(share)
    ]
    return [range(start, stop) for start, stop in pairwise([*starts, len(loras)])]


class WindowPredictor:
    """The noise in one pass's latents, step after step, from their window alone."""

    def __init__(
        self,
        guided: Callable[[Tensor, int, Mode], Tensor],
        schedule: Schedule,
        spans: Sequence[range],
        clean: Tensor,
        noise: Tensor,
        mask: Tensor,
        window: LatentWindow,
    ) -> None:
        """`guided(latents, step, mode)` runs the models. `clean`, `noise` and `mask` are as in `inpaint`."""
        self.guided, self.schedule = guided, schedule
        self.middles = {span.start: span[len(span) // 2] for span in spans}
        self.clean, self.noise, self.mask, self.window = clean, noise, mask, window
        self.guess = clean
        """At the finished latents."""

    def __call__(self, latents: Tensor, step: int) -> Tensor:
        predicted = self._predict(latents, step)
        if step + 1 in self.middles:
            self.guess = self.schedule.cleaned(latents, predicted, step)
        return predicted

    def _predict(self, latents: Tensor, step: int) -> Tensor:
        middle = self.middles.get(step)
        if middle == step:
            whole = self.guided(latents, step, "record")
            if whole.shape == latents.shape:  # no ball shares its recording, so each has its prediction already
                return whole
        elif middle is not None:
            self.guided(self._foreseen(latents, step, middle), middle, "record")
        predicted = self.noise.clone()  # outside the window the noise is known
        self.window.crop(predicted).copy_(self.guided(latents, step, "window"))
        return predicted

    def _foreseen(self, latents: Tensor, step: int, later: int) -> Tensor:
        """The latents at a later step, if the guess holds: one long step of DDIM (Song et al., 2021)."""
        signal, spread = self.schedule.levels[step]
        implied_noise = (latents - signal * self.guess) / spread
        ball = self.schedule.noised(self.guess, implied_noise, later)
        known = self.schedule.noised(self.clean, self.noise, later)
        return torch.lerp(known, ball, self.mask)
