"""Paints chrome balls into canvases: one pass of inpainting, for as many balls at once as memory allows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from chromeball.diffusion.autoencoder import Autoencoder, require_finite
from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.denoiser import Conditions, Denoiser
from chromeball.diffusion.loop import Schedule, denoise
from chromeball.diffusion.memory import Plan
from chromeball.diffusion.tuning import Replay, compile_blocks
from chromeball.diffusion.window import Window
from chromeball.files.pictures import to_image
from chromeball.light.colour import to_bytes
from chromeball.models.depth import Depth
from chromeball.models.text import Text
from chromeball.progress import track

DARKEST_EV = -5.0
"""The exposure that the dark prompt stands for."""


class Ball(NamedTuple):
    """One to paint."""

    canvas: Tensor
    seed: int
    ev: float


@dataclass(frozen=True)
class Pass:
    lora_at: Callable[[int], str]
    """Which LoRA a timestep uses."""
    strength: float = 1.0
    """Below 1, the pass starts from the noised canvas and runs that share of the steps (SDEdit)."""
    stop_below: int | None = None
    """Ends before the first timestep below this, with the model's guess at the finished picture."""


@dataclass(frozen=True)
class Sampling:
    steps: int
    guidance: float
    refreshes: int | None = None
    """If given, only the ball's window is denoised, and its surroundings are recorded this many times a pass."""
    share: bool = True
    """Balls with the same canvas and seed share their recorded surroundings."""


class Scene(NamedTuple):
    """What a pass needs of a canvas, computed once."""

    mean: Tensor
    deviation: Tensor
    control: Tensor


class Painter:
    def __init__(
        self, denoiser: Denoiser, autoencoder: Autoencoder, depth: Depth, text: Text, scheduler: Any, plan: Plan
    ) -> None:
        """`text` holds the negative, the normal and the dark prompt."""
        self.denoiser, self.autoencoder, self.depth, self.text, self.plan = denoiser, autoencoder, depth, text, plan
        self.device = autoencoder.device
        self.schedule = lru_cache(partial(Schedule.trace, scheduler, device=self.device))
        self.masks = lru_cache(maxsize=4)(self._masks)
        self.nearness: Callable[[Tensor], Tensor] | None = None
        self.compiled = False

    def compile(self) -> None:
        """Takes effect over the next passes. Streamed weights would move under compiled code, so they prevent it."""
        if not (self.compiled or self.plan.streamed):
            for model in (self.denoiser.unet, self.denoiser.controlnet, self.autoencoder.vae):
                compile_blocks(model)
            self.denoiser.passes, self.compiled = {}, True

    @torch.no_grad()
    def paint(self, balls: Sequence[Ball], place: Placement, how: Pass, sampling: Sampling) -> Tensor:
        """Each ball's square, `(balls, size, size, 3)` in 8 bits. Balls that share a canvas must share its tensor."""
        scenes = lru_cache(maxsize=None)(partial(self.scene, place=place))
        shared = sampling.refreshes is not None and sampling.share
        squares: dict[int, Tensor] = {}
        for batch in track(_batches(balls, self.plan.batch, shared), "painting"):
            groups = [[balls[index] for index in group] for group in batch]
            latents = self.latents(groups, [scenes(group[0].canvas) for group in groups], place, how, sampling)
            painted = torch.stack([place.crop(self.autoencoder.decode(each)).clone() for each in latents.flatten(0, 1)])
            require_finite(latents, "denoising")
            require_finite(painted, "the VAE")
            squares.update(zip((index for group in batch for index in group), to_bytes(painted).cpu(), strict=True))
        return torch.stack([squares[index] for index in range(len(balls))])

    def control_picture(self, canvas: Tensor, place: Placement) -> Tensor:
        """Depth, with the ball in front of everything: `(1, 1, canvas, canvas)`."""
        if self.nearness is None:
            nearness = partial(self.depth.nearness, size=place.canvas)
            self.nearness = Replay(nearness) if self.denoiser.graphs else nearness
        return self.nearness(self.depth.prepare(to_image(canvas)).to(self.device)).masked_fill(self.masks(place)[0], 1)

    def latents(
        self, groups: list[list[Ball]], scenes: list[Scene], place: Placement, how: Pass, sampling: Sampling
    ) -> Tensor:
        """The finished latents of one batch, `(groups, members, 4, frame, frame)`."""
        _, mask, window = self.masks(place)
        draws = torch.stack([_draws(group[0].seed, scenes[0].mean.shape, place) for group in groups])
        darkness = torch.tensor([[ball.ev / DARKEST_EV for ball in group] for group in groups])
        draws, darkness = (values.to(self.device, non_blocking=self.denoiser.graphs) for values in (draws, darkness))
        clean = torch.stack(
            [scene.mean + scene.deviation * draw for scene, draw in zip(scenes, draws[:, 0], strict=True)]
        )
        clean, noise = (each[:, None].expand(-1, len(groups[0]), -1, -1, -1) for each in (clean, draws[:, 1]))
        one_canvas = all(scene is scenes[0] for scene in scenes)
        control = scenes[0].control if one_canvas else torch.cat([scene.control for scene in scenes])
        tokens, pooled = (_prompts(part, darkness) for part in self.text)
        self.denoiser.start(Conditions(tokens, pooled, control, window))

        schedule = self.schedule(sampling.steps, sampling.steps - int(sampling.steps * how.strength + 1e-9))
        loras = [how.lora_at(t) for t in schedule.timesteps if how.stop_below is None or t >= how.stop_below]
        refreshing = refresh_steps(loras, sampling.refreshes or 0)

        def predict(latents: Tensor, step: int) -> Tensor:
            def guided(mode: Any) -> Tensor:
                unguided, prompted = self.denoiser(latents, schedule.timesteps[step], mode)
                return torch.lerp(unguided, prompted, sampling.guidance)

            self.denoiser.use(loras[step])
            if sampling.refreshes is None:
                return guided("frame")
            if step in refreshing:
                around = guided("record")
                if around.shape == latents.shape:
                    return around
            predicted = noise.clone()  # outside the window the noise is known
            window.crop(predicted).copy_(guided("window"))
            return predicted

        def keep_known(latents: Tensor, step: int) -> Tensor:
            return torch.lerp(schedule.noised(clean, noise, step), latents, mask)

        start = noise if how.strength == 1 else schedule.noised(clean, noise, 0)
        latents = denoise(predict, schedule, start, keep_known, None if how.stop_below is None else len(loras))
        self.denoiser.finish()
        return latents

    def _masks(self, place: Placement) -> tuple[Tensor, Tensor, Window]:
        mask = place.latent_mask(place.canvas // self.autoencoder.cell)
        window = Window.around(mask, 2**self.denoiser.unet.num_upsamplers)
        return place.depth_disc().to(self.device), mask.to(self.device), window

    def scene(self, canvas: Tensor, place: Placement) -> Scene:
        mean, deviation = self.autoencoder.encode(canvas)
        control = self.control_picture(canvas, place).expand(-1, 3, -1, -1)
        control = control.to(self.autoencoder.dtype).contiguous(memory_format=torch.channels_last)
        return Scene(mean, deviation, self.denoiser.embed_control(control))


def refresh_steps(loras: Sequence[str], count: int) -> set[int]:
    """When to record the surroundings: at the start and at each change of LoRA, with the rest spread evenly."""
    lengths = [len(list(run)) for _, run in groupby(loras)]
    shares = [1] * len(lengths)
    for _ in range(min(count, len(loras)) - len(lengths)):
        shares[max(range(len(lengths)), key=lambda run: lengths[run] / shares[run])] += 1
    return {
        sum(lengths[:run]) + length * index // share
        for run, (length, share) in enumerate(zip(lengths, shares, strict=True))
        for index in range(share)
    }


def _batches(balls: Sequence[Ball], most: int, shared: bool) -> list[list[list[int]]]:
    """Indices of the balls, as even batches of equal groups whose members run from dark to bright."""
    groups: dict[object, list[int]] = {}
    for index, ball in enumerate(balls):
        groups.setdefault((id(ball.canvas), ball.seed) if shared else index, []).append(index)
    batches = []
    for _, run in groupby(sorted(groups.values(), key=len), len):
        equal = [sorted(group, key=lambda index: balls[index].ev) for group in run]
        size = math.ceil(len(equal) / math.ceil(len(equal) / most))
        batches += [equal[start : start + size] for start in range(0, len(equal), size)]
    return batches


def _draws(seed: int, shape: torch.Size, place: Placement) -> Tensor:
    """The VAE's sample and then the starting noise, drawn on the CPU so that a seed means the same on any device."""
    generator = torch.Generator().manual_seed(seed)
    return torch.stack([torch.randn(shape, generator=generator), place.carry(torch.randn(shape, generator=generator))])


def _prompts(embeddings: Tensor, darkness: Tensor) -> Tensor:
    negative, normal, dark = embeddings.float()
    prompted = normal + darkness.view(*darkness.shape, *[1] * normal.ndim) * (dark - normal)
    return torch.stack([negative.expand_as(prompted), prompted]).to(embeddings.dtype)
