"""Fully sharded data parallelism: each process holds a slice of the weights, their gradients and their moments.

accelerate's launcher asks for it, and torch's `fully_shard` does it. accelerate's own wrapping runs only on GPUs and
cannot be undone, while Flux's stages each freeze other parts of one model.
"""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

from chromeball.errors import require
from chromeball.training.learner import Learner, Recipe, trained_weights
from chromeball.training.samples import Sample

_MOMENTS = ("exp_avg", "exp_avg_sq")


class ShardedLearner(Learner):
    """It trains a sharded twin of the recipe, which itself stays whole on the CPU. Its checkpoints are `Learner`'s."""

    @property
    def reports(self) -> bool:
        return True  # the main process needs the others' slices

    def state(self) -> dict[str, Any]:
        """Only the main process's is of use."""
        state = super().state()
        self.finish()
        weights = {name: parameter.data for name, parameter in self.whole.items()}
        moments = {index: self._gathered_moments(each) for index, each in state["moments"].items()}
        return state | {"weights": weights, "moments": moments}

    def restore(self, state: Mapping[str, Any]) -> None:
        weights = {name: self._sliced(values) for name, values in state["weights"].items()}
        moments = {
            index: {"step": each["step"].clone(), **{name: self._sliced(each[name]) for name in _MOMENTS}}
            for index, each in state["moments"].items()
        }
        super().restore({**state, "weights": weights, "moments": moments})

    def finish(self) -> None:
        for name, parameter in self.trained.items():
            self.whole[name].data = _gathered(parameter).cpu()

    def _placed(self, recipe: Recipe) -> Recipe:
        require(recipe.shardable_modules(), "only `train relight --family flux` needs FSDP; launch with --multi_gpu")
        self.whole = trained_weights(recipe)
        self.mesh = init_device_mesh(self.accelerator.device.type, (self.accelerator.num_processes,))
        gathered_as = torch.bfloat16 if self.accelerator.mixed_precision == "bf16" else None
        policy = MixedPrecisionPolicy(gathered_as, reduce_dtype=torch.float32, cast_forward_inputs=False)

        same_storage = {id(each): nn.Parameter(each.data, each.requires_grad) for each in recipe.parameters()}
        twin = copy.deepcopy(recipe, same_storage)
        for module in twin.shardable_modules():
            fully_shard(module, mesh=self.mesh, mp_policy=policy, reshard_after_forward=True)
        return twin

    def _prepare(self) -> None:
        """The twin already shares its gradients between the processes."""

    def _add_gradients(self, samples: list[Sample], noise: torch.Generator, is_last: bool) -> dict[str, Tensor]:
        """Every batch's gradients are sliced at once. Waiting for the last batch would hold them whole."""
        with self.accelerator.autocast():
            losses = self.recipe(samples, noise)
        (losses["loss"] / self.options.accumulation).backward()
        return losses

    def _clip_gradients(self, greatest_norm: float) -> Tensor:
        return _gathered(nn.utils.clip_grad_norm_(self.trained.values(), greatest_norm))

    def _gathered_moments(self, moments: dict[str, Tensor]) -> dict[str, Tensor]:
        whole = {name: _gathered(moments[name]) for name in _MOMENTS}
        kept = whole if self.accelerator.is_main_process else {}
        return {"step": moments["step"], **{name: values.cpu() for name, values in kept.items()}}

    def _sliced(self, whole: Tensor) -> Tensor:
        """This process's part. All have read the same file, so nothing is sent."""
        return distribute_tensor(whole, self.mesh, [Shard(0)], src_data_rank=None).clone()


def _gathered(sliced: Tensor) -> Tensor:
    assert isinstance(sliced, DTensor)
    return sliced.detach().full_tensor()  # type: ignore[attr-defined]
