"""SDXL's UNet and its ControlNet, as one noise predictor for a batch of balls and both guidance branches."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from chromeball.diffusion.attention import SelfAttention, cross_attentions
from chromeball.diffusion.compiling import CudaGraph
from chromeball.diffusion.inpainting import size_ids
from chromeball.diffusion.memory import MOST_COPIES
from chromeball.diffusion.patching import patch_layers
from chromeball.diffusion.window import LatentWindow, Mode, WindowConv, WindowState
from chromeball.models.lora import LoraSwitch


class Conditions(NamedTuple):
    """Balls come in groups, whose members differ only inside the window and in their prompts."""

    tokens: Tensor
    """`(2, groups, members, 77, width)`: the unguided branch, then the guided one."""
    pooled: Tensor
    """`(2, groups, members, width)`."""
    control: Tensor
    """`(groups or 1, channels, frame, frame)`, from `Denoiser.embed_control`."""
    window: LatentWindow


class Denoiser:
    def __init__(
        self, unet: Any, controlnet: Any, loras: LoraSwitch, canvas: int, control_scale: float, graphs: bool
    ) -> None:
        self.unet, self.controlnet, self.loras, self.control_scale = unet, controlnet, loras, control_scale
        self.embed_control = controlnet.controlnet_cond_embedding
        controlnet.controlnet_cond_embedding = nn.Identity()
        self.state = WindowState()
        patch_layers(unet, self.state)
        patch_layers(controlnet, self.state)
        self.layers = [layer for model in (unet, controlnet) for layer in model.modules()]
        self.unet_readers = cross_attentions(unet)
        self.controlnet_readers = cross_attentions(controlnet)
        self.size_ids = size_ids(canvas, unet.device)
        self.graphs = graphs
        self.passes = defaultdict[Mode, CudaGraph](CudaGraph)
        self.shapes: object = None
        # In a graph, the ControlNet runs beside the UNet's first half: a window alone cannot fill a large GPU.
        self.side = torch.cuda.Stream(unet.device) if graphs else None
        if self.side is not None:
            unet.down_blocks[-1].register_forward_hook(partial(_wait_for, self.side))

    def start(self, conditions: Conditions) -> None:
        shapes = (conditions.tokens.shape, conditions.control.shape, conditions.window)
        if shapes != self.shapes:
            self.shapes = shapes
            self.passes.clear()
            self._drop_recording()
        self.conditions, self.state.window = conditions, conditions.window
        members = conditions.tokens.shape[2]
        self.state.copies = members if self.graphs and members <= MOST_COPIES else 1
        self.lora: str | None = None
        for layer in self.controlnet_readers:
            layer.read(conditions.tokens.flatten(0, 1))

    def finish(self) -> None:
        """Frees the recorded surroundings for the VAE, unless a graph owns them."""
        if not self.graphs:
            self._drop_recording()

    def _drop_recording(self) -> None:
        for layer in self.layers:
            if isinstance(layer, SelfAttention):
                layer.recorded = torch.empty(0)
            elif isinstance(layer, WindowConv):
                layer.ring = torch.empty(0)

    def use(self, lora: str) -> None:
        if lora != self.lora:
            self.loras.use(lora)
            for layer in self.unet_readers:
                layer.read(self.conditions.tokens.flatten(0, 1))
            self.lora = lora

    def __call__(self, latents: Tensor, timestep: int, mode: Mode) -> Tensor:
        """Both branches' noise in whole `(groups, members, 4, frame, frame)` latents: `(2, groups, members, ...)`.

        `record` gives it for each group's middle member only, and `window` for the window only.
        """
        _, pooled, control, window = self.conditions
        if mode == "record":
            middle = slice(latents.shape[1] // 2, latents.shape[1] // 2 + 1)
            latents, pooled = latents[:, middle], pooled[:, :, middle]
        elif mode == "window":
            latents, control = window.crop(latents), window.crop(control)
        self.state.mode = mode
        inputs = (latents, latents.new_full((1,), timestep), pooled, control)
        if not self.graphs:
            return self._predict(*inputs)
        return self.passes[mode](self._predict, *inputs, release=self._drop_recording if mode == "record" else None)

    def _predict(self, latents: Tensor, timestep: Tensor, pooled: Tensor, control: Tensor) -> Tensor:
        def rows(values: Tensor) -> Tensor:
            every = values.expand(*pooled.shape[:3], *values.shape[-3:]).flatten(0, 2)
            return every.to(pooled.dtype).contiguous(memory_format=torch.channels_last)

        sample = rows(latents)
        if len(control) > 1:
            control = rows(control[:, None])
        extra = {"text_embeds": pooled.flatten(0, 2), "time_ids": self.size_ids.expand(len(sample), -1)}
        with self._on_side_stream():
            down, middle = self.controlnet(
                sample, timestep, None, control, self.control_scale, added_cond_kwargs=extra, return_dict=False
            )
        noise = self.unet(
            sample,
            timestep,
            None,
            added_cond_kwargs=extra,
            down_block_additional_residuals=down,
            mid_block_additional_residual=middle,
        ).sample
        return noise.float().unflatten(0, pooled.shape[:3])

    def _on_side_stream(self) -> AbstractContextManager[object]:
        if self.side is None:
            return nullcontext()  # even `torch.cuda.stream(None)` fails on Apple silicon
        self.side.wait_stream(torch.cuda.current_stream())
        return torch.cuda.stream(self.side)


def _wait_for(stream: torch.cuda.Stream, *unused: Any) -> None:
    torch.cuda.current_stream().wait_stream(stream)
