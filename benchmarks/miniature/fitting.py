"""Training from scratch on a small budget. Muon gets much further than AdamW in the few thousand steps there are."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from chromeball.files.atomic import replacing


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024). torch's own takes no convolutions and works in bfloat16."""

    def __init__(self, matrices: list[nn.Parameter], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
            update = weight.grad.lerp(momentum, 0.9).flatten(1)
            wide = update.T if len(update) > update.shape[1] else update
            wide = wide / (wide.norm() + 1e-12)
            for _ in range(4):
                gram = wide @ wide.T
                wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
            update = wide if wide.shape == update.shape else wide.T
            weight.sub_(update.reshape(weight.shape), alpha=self.param_groups[0]["lr"] * 0.2 * max(update.shape) ** 0.5)


def fit(model: nn.Module, loss: Callable[[int], Tensor], steps: int, rate: float, checkpoint: Path) -> None:
    """Minimises `loss(step)`, which may draw from torch's generator. Resumes from `checkpoint`."""
    model.train().requires_grad_(True).to(memory_format=torch.channels_last)
    hidden = {each for each in model.parameters() if each.ndim > 1 and min(each.shape[:2]) > 4}
    optimisers = [
        Muon([each for each in model.parameters() if each in hidden], rate),
        torch.optim.AdamW([each for each in model.parameters() if each not in hidden], rate, (0.9, 0.99), fused=True),
    ]
    parts, first, losses = [model, *optimisers], 0, []
    if checkpoint.exists():
        first, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for step in range(first, steps):
        torch.manual_seed(step)
        value = loss(step)
        model.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 30, 1, (1 - step / steps) / 0.7)
            optimiser.step()
        losses.append(value.item())
        if (step + 1) % 100 == 0:
            print(f"{checkpoint.stem}: step {step + 1} of {steps}, loss {sum(losses[-100:]) / 100:.4f}", flush=True)
            with replacing(checkpoint) as partial:
                torch.save([step + 1, *(part.state_dict() for part in parts)], partial)
    model.eval().requires_grad_(False).to(memory_format=torch.contiguous_format)
