"""What is learnt, and one update of it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from chromeball.errors import require
from chromeball.files.hashes import digest
from chromeball.training.records import seed_from
from chromeball.training.samples import Sample
from chromeball.training.settings import Training


class Recipe(nn.Module):
    """Holds its models as submodules. The parameters that require a gradient are trained, and checkpointed."""

    spare_parameters = False
    """Whether some of those may get no gradient."""

    def forward(self, samples: list[Sample], generator: torch.Generator) -> dict[str, Tensor]:
        """Mean losses of a batch. `loss` is minimised, and all are logged. The generator is on the CPU."""
        raise NotImplementedError

    def begin_step(self, done: int, steps: int) -> float:
        """Called before each update, with how many are done. Gives the share of the learning rate to use for it."""
        return 1.0

    def pictures(self) -> Image.Image | None:
        """What the model makes at present."""
        return None

    def shardable_modules(self) -> list[nn.Module]:
        """The modules that FSDP gathers one at a time, inner ones first. Together they hold every trained weight."""
        return []

    def export(self, folder: Path) -> None:
        raise NotImplementedError


class Learner:
    """The state that an update changes. Each process holds all of it."""

    def __init__(self, accelerator: Any, recipe: Recipe, options: Training) -> None:
        self.accelerator, self.options, self.done = accelerator, options, 0
        frozen = [each for each in recipe.parameters() if not each.requires_grad]
        self.frozen = digest([each[(0,) * (each.ndim - 1)].flatten()[:4].tolist() for each in frozen])
        for module in recipe.modules() if options.gradient_checkpointing else ():
            if getattr(module, "_supports_gradient_checkpointing", hasattr(module, "enable_gradient_checkpointing")):
                module.enable_gradient_checkpointing()  # type: ignore[operator]
        self.recipe = self._placed(recipe)
        self.trained = trained_weights(self.recipe)
        fused = accelerator.device.type == "cuda"
        self.optimizer = torch.optim.AdamW(
            self.trained.values(), options.learning_rate, weight_decay=options.weight_decay, fused=fused
        )
        self._prepare()

    @property
    def reports(self) -> bool:
        """Whether this process must call `pictures` and `state`."""
        return self.accelerator.is_main_process

    def update(self, batches: Iterator[tuple[int, list[Sample]]]) -> dict[str, float]:
        accelerator, options, rows = self.accelerator, self.options, []
        rate = options.learning_rate * self.recipe.begin_step(self.done, options.steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        for left in reversed(range(options.accumulation)):
            number, samples = next(batches)
            seed(accelerator.device, seed_from(options.seed, "dropout", number))
            noise = torch.Generator().manual_seed(seed_from(options.seed, "noise", number))
            losses = self._add_gradients(samples, noise, is_last=not left)
            rows.append(torch.stack([value.detach().float() for value in losses.values()]))
        norm = self._clip_gradients(options.clip or math.inf)
        means = dict(zip(losses, accelerator.reduce(torch.stack(rows).mean(0), "mean").tolist(), strict=True))
        # In float16 an infinite gradient is routine: the scaler skips that update.
        require(
            math.isfinite(means["loss"]) and (accelerator.scaler is not None or norm.isfinite()),
            f"step {self.done + 1} gave NaN or infinity; lower --learning-rate, or try another --mixed-precision",
        )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.done += 1
        return {**means, "gradient_norm": float(norm)}

    def pictures(self) -> Image.Image | None:
        with torch.no_grad(), self.accelerator.autocast():
            return self.recipe.pictures()

    def state(self) -> dict[str, Any]:
        return {
            "step": self.done,
            "frozen": self.frozen,
            "weights": {name: parameter.data for name, parameter in self.trained.items()},
            "moments": self.optimizer.state_dict()["state"],
            "scaler": self.accelerator.scaler and self.accelerator.scaler.state_dict(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        with torch.no_grad():
            for name, parameter in self.trained.items():
                parameter.copy_(state["weights"][name])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        self.done = state["step"]

    def finish(self) -> None:
        """Leaves the trained weights in the recipe that was given."""

    def _placed(self, recipe: Recipe) -> Recipe:
        """The recipe to run, with its trained weights on the device in float32."""
        for parameter in trained_weights(recipe).values():
            parameter.data = parameter.data.to(self.accelerator.device, torch.float32)
        return recipe

    def _prepare(self) -> None:
        self.model, self.optimizer = self.accelerator.prepare(self.recipe, self.optimizer)

    def _add_gradients(self, samples: list[Sample], noise: torch.Generator, is_last: bool) -> dict[str, Tensor]:
        """Gives the batch's losses."""
        with nullcontext() if is_last else self.accelerator.no_sync(self.model):
            losses = self.model(samples, noise)
            self.accelerator.backward(losses["loss"] / self.options.accumulation)
        return losses

    def _clip_gradients(self, greatest_norm: float) -> Tensor:
        """Gives the norm that they had."""
        return self.accelerator.clip_grad_norm_(self.trained.values(), greatest_norm)


def trained_weights(recipe: Recipe) -> dict[str, nn.Parameter]:
    return {name: each for name, each in recipe.named_parameters() if each.requires_grad}


def seed(device: torch.device, number: int) -> None:
    torch.default_generator.manual_seed(number)
    if device.type == "cuda":
        torch.cuda.manual_seed(number)
