"""Paints chrome balls into canvases: one pass of inpainting, for as many balls at once as memory allows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from chromeball.diffusion.autoencoder import Autoencoder, require_finite
from chromeball.diffusion.canvas import Placement
from chromeball.diffusion.compiling import CudaGraph, compile_blocks
from chromeball.diffusion.denoiser import Conditions, Denoiser
from chromeball.diffusion.inpainting import exposure_prompts, inpaint
from chromeball.diffusion.loop import Schedule
from chromeball.diffusion.memory import Plan, even_batches
from chromeball.diffusion.refreshing import WindowPredictor, refresh_spans
from chromeball.diffusion.window import LatentWindow, Mode
from chromeball.files.pictures import to_image
from chromeball.light.colour import to_bytes
from chromeball.models.depth import Depth
from chromeball.models.text import Text
from chromeball.progress import track


class BallRequest(NamedTuple):
    """One ball to paint: on this 8-bit canvas, from this seed, at this exposure in stops."""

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
class SamplerOptions:
    steps: int
    guidance: float
    refreshes: int | None = None
    """If given, only the ball's window is denoised, and its surroundings are recorded this many times a pass."""
    share: bool = True
    """Balls with the same canvas and seed share their recorded surroundings."""


class EncodedCanvas(NamedTuple):
    """What a pass needs of a canvas, computed once."""

    mean: Tensor
    deviation: Tensor
    control: Tensor


class _Masks(NamedTuple):
    depth_disc: Tensor
    latent: Tensor
    window: LatentWindow


class Painter:
    """It keeps prompts, LoRAs and graphs inside its models, so only one thread may use it at a time."""

    def __init__(
        self, denoiser: Denoiser, autoencoder: Autoencoder, depth: Depth, text: Text, scheduler: Any, plan: Plan
    ) -> None:
        """`text` holds the negative, the normal and the dark prompt."""
        self.denoiser, self.autoencoder, self.depth, self.text, self.plan = denoiser, autoencoder, depth, text, plan
        self.device = autoencoder.device
        self.schedule = lru_cache(partial(Schedule.trace, scheduler, device=self.device))
        multiple = 2**denoiser.unet.num_upsamplers
        self.masks = lru_cache(maxsize=4)(partial(_masks, cell=autoencoder.cell, multiple=multiple, device=self.device))
        self.depth_graph = CudaGraph()
        self.compiled: bool | None = None
        """None until `compile` has been called."""

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether a batch of a new shape must first be compiled, or captured as a graph."""
        return bool(self.compiled) or self.denoiser.graphs

    def compile(self) -> None:
        """Takes effect over the next passes. Streamed weights would move under compiled code, so they prevent it."""
        if self.compiled is not None or self.plan.streamed:
            return
        models = (self.denoiser.unet, self.denoiser.controlnet, self.autoencoder.vae)
        self.compiled = compile_blocks(models, self.device)
        if self.compiled:
            self.denoiser.passes.clear()

    @torch.no_grad()
    def paint(self, balls: Sequence[BallRequest], place: Placement, how: Pass, sampling: SamplerOptions) -> Tensor:
        """Each ball's square, `(balls, size, size, 3)` in 8 bits. Balls that share a canvas must share its tensor."""
        encoded = cache(partial(self.encode_canvas, place=place))
        shared = sampling.refreshes is not None and sampling.share
        squares: dict[int, Tensor] = {}
        for batch in track(_batches(balls, self.plan.batch, shared), "painting"):
            groups = [[balls[index] for index in group] for group in batch]
            canvases = [encoded(group[0].canvas) for group in groups]
            latents = self.latents(groups, canvases, place, how, sampling)
            painted = self._decode_balls(latents.flatten(0, 1), place)
            require_finite(latents, "denoising")
            require_finite(painted, "the VAE")
            indices = [index for group in batch for index in group]
            squares.update(zip(indices, to_bytes(painted).cpu(), strict=True))
        return torch.stack([squares[index] for index in range(len(balls))])

    def encode_canvas(self, canvas: Tensor, place: Placement) -> EncodedCanvas:
        mean, deviation = self.autoencoder.encode(canvas[None])
        control = self.control_picture(canvas, place).expand(-1, 3, -1, -1)
        control = control.to(self.autoencoder.dtype).contiguous(memory_format=torch.channels_last)
        return EncodedCanvas(mean[0], deviation[0], self.denoiser.embed_control(control))

    def control_picture(self, canvas: Tensor, place: Placement) -> Tensor:
        """Depth, with the ball in front of everything: `(1, 1, canvas, canvas)`."""
        estimate = partial(self.depth.nearness, size=place.canvas)
        prepared = self.depth.prepare(to_image(canvas)).to(self.device)
        nearness = self.depth_graph(estimate, prepared) if self.denoiser.graphs else estimate(prepared)
        return nearness.masked_fill(self.masks(place).depth_disc, 1)

    def latents(
        self,
        groups: list[list[BallRequest]],
        canvases: list[EncodedCanvas],
        place: Placement,
        how: Pass,
        sampling: SamplerOptions,
    ) -> Tensor:
        """The finished latents of one batch, `(groups, members, 4, frame, frame)`. Each group has one canvas."""
        _, mask, window = self.masks(place)
        clean, noise = self._clean_and_noise(groups, canvases, place)
        evs = torch.tensor([[float(ball.ev) for ball in group] for group in groups])
        tokens, pooled = exposure_prompts(self.text, self._to_device(evs))
        if all(canvas is canvases[0] for canvas in canvases):
            control = canvases[0].control
        else:
            control = torch.cat([canvas.control for canvas in canvases])
        self.denoiser.start(Conditions(tokens, pooled, control, window))

        skipped = sampling.steps - int(sampling.steps * how.strength + 1e-9)
        schedule = self.schedule(sampling.steps, skipped)
        timesteps = [each for each in schedule.timesteps if how.stop_below is None or each >= how.stop_below]
        loras = [how.lora_at(timestep) for timestep in timesteps]

        def guided(latents: Tensor, step: int, mode: Mode = "frame") -> Tensor:
            self.denoiser.use(loras[step])
            unguided, prompted = self.denoiser(latents, timesteps[step], mode)
            return torch.lerp(unguided, prompted, sampling.guidance)

        predict: Callable[[Tensor, int], Tensor] = guided
        if sampling.refreshes is not None:
            spans = refresh_spans(loras, sampling.refreshes)
            predict = WindowPredictor(guided, schedule, spans, clean, noise, mask, window)

        stop = None if how.stop_below is None else len(timesteps)
        latents = inpaint(predict, schedule, clean, noise, mask, from_picture=how.strength < 1, stop=stop)
        self.denoiser.finish()
        return latents

    def _clean_and_noise(
        self, groups: list[list[BallRequest]], canvases: list[EncodedCanvas], place: Placement
    ) -> tuple[Tensor, Tensor]:
        """A sample of each canvas's latents, and the starting noise. A group's members share both."""
        draws = torch.stack([_draws(group[0].seed, canvases[0].mean.shape, place) for group in groups])
        vae_draws, noise = self._to_device(draws).unbind(1)
        samples = [canvas.mean + canvas.deviation * draw for canvas, draw in zip(canvases, vae_draws, strict=True)]
        each_member = (-1, len(groups[0]), -1, -1, -1)
        return torch.stack(samples)[:, None].expand(each_member), noise[:, None].expand(each_member)

    def _decode_balls(self, latents: Tensor, place: Placement) -> Tensor:
        """One canvas at a time, as the memory plan assumes. Only the ball's square of each is kept."""
        return torch.cat([place.crop(self.autoencoder.decode(each)).clone() for each in latents.split(1)])

    def _to_device(self, values: Tensor) -> Tensor:
        return values.to(self.device, non_blocking=self.denoiser.graphs)


def _masks(place: Placement, cell: int, multiple: int, device: torch.device) -> _Masks:
    """A latent is `cell` pixels wide, and the window's edges lie at a `multiple` of latents."""
    mask = place.latent_mask(place.canvas // cell)
    return _Masks(place.depth_disc().to(device), mask.to(device), LatentWindow.around(mask, multiple))


def _batches(balls: Sequence[BallRequest], most: int, shared: bool) -> list[list[list[int]]]:
    """Indices of the balls, as even batches of equal groups whose members run from dark to bright."""
    groups: dict[object, list[int]] = {}
    for index, ball in enumerate(balls):
        groups.setdefault((id(ball.canvas), ball.seed) if shared else index, []).append(index)
    batches = []
    for _, run in groupby(sorted(groups.values(), key=len), len):
        equal = [sorted(group, key=lambda index: balls[index].ev) for group in run]
        batches += even_batches(equal, most)
    return batches


def _draws(seed: int, shape: torch.Size, place: Placement) -> Tensor:
    """The VAE's sample and then the starting noise, drawn on the CPU so that a seed means the same on any device."""
    generator = torch.Generator().manual_seed(seed)
    return torch.stack([torch.randn(shape, generator=generator), place.carry(torch.randn(shape, generator=generator))])
