"""The one training loop. A recipe says what to learn; this does the rest, through accelerate.

Every batch's samples and noise follow from the seed and the batch's number alone. So a checkpoint needs no random
state, and two processes do just what one does with twice the accumulation.
"""

import atexit
import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from PIL import Image
from torch import Tensor, nn
from tqdm.auto import tqdm

from chromeball.errors import explain_out_of_memory, require
from chromeball.files.hashes import digest
from chromeball.models.devices import choose_device, describe
from chromeball.progress import log
from chromeball.training.records import seed_from
from chromeball.training.runs import Run
from chromeball.training.samples import Sample
from chromeball.training.settings import Training

_FROZEN_TYPES = {"no": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class Samples(Protocol):
    """What a run trains on, such as a `Dataset`."""

    digest: str

    def __len__(self) -> int: ...

    def draw(self, seed: int, position: int) -> Sample:
        """The sample at a position of an endless order."""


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

    def export(self, folder: Path) -> None:
        raise NotImplementedError


def train(
    folder: Path,
    kind: str,
    load: Callable[[torch.device, torch.dtype], Recipe],
    data: Samples,
    options: Training,
    outputs: Sequence[str],
    half: str = "fp16",
    extra: Mapping[str, Any] | None = None,
) -> None:
    """Runs, or resumes, up to `options.steps`, and exports.

    `load` gets the device and the type for frozen weights. `outputs` names what `export` writes, `half` is the
    precision to take on CUDA, and `extra` is whatever else a resumed run must repeat.
    """
    with ExitStack() as stack:
        sharing = DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True)
        accelerator = stack.enter_context(_accelerator(options, half, sharing))
        device, main = accelerator.device, accelerator.is_main_process
        settings = {"kind": kind, **options.recorded(), **(extra or {}), "mixed_precision": accelerator.mixed_precision}
        settings["batches_per_step"] = settings.pop("accumulation") * accelerator.num_processes
        run = Run(folder, settings, data.digest, outputs)
        run.check()
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        _seed(device, options.seed)
        recipe = load(device, _FROZEN_TYPES[accelerator.mixed_precision])
        sharing.find_unused_parameters = recipe.spare_parameters
        if main:
            stack.enter_context(run.locked())
        learner = _Learner(accelerator, recipe, options)
        if state := run.load():
            require(
                state["frozen"] == learner.frozen,
                f"{folder}: holds a run on other frozen models; give the same --models, or use another -o",
            )
            learner.restore(state)
        del state
        done = learner.done
        require(
            (accelerator.gather(torch.tensor([done], device=device)) == done).all(),
            f"{folder}: the processes see different checkpoints; every machine must share this folder",
        )
        require(done <= options.steps, f"{folder}: is already at step {done}; raise --steps, or use another -o")
        if main:
            run.begin(done)
            log.info(
                "training %s weights on %s samples, %d a step, on %d x %s%s",
                f"{sum(each.numel() for each in learner.trained.values()):,}",
                f"{len(data):,}",
                options.batch_size * settings["batches_per_step"],
                accelerator.num_processes,
                describe(device),
                f"; resuming after step {done}" if done else "",
            )
        try:
            _loop(learner, run, data, options)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("run the same command to resume from the last checkpoint") from None
        if main:
            recipe.export(folder)
        accelerator.wait_for_everyone()


class _Learner:
    """The state that an update changes."""

    def __init__(self, accelerator: Any, recipe: Recipe, options: Training) -> None:
        self.accelerator, self.recipe, self.options, self.done = accelerator, recipe, options, 0
        self.trained = {name: each for name, each in recipe.named_parameters() if each.requires_grad}
        frozen = [each for each in recipe.parameters() if not each.requires_grad]
        self.frozen = digest([each[(0,) * (each.ndim - 1)].flatten()[:4].tolist() for each in frozen])
        for parameter in self.trained.values():
            parameter.data = parameter.data.to(accelerator.device, torch.float32)
        for module in recipe.modules() if options.gradient_checkpointing else ():
            if getattr(module, "_supports_gradient_checkpointing", hasattr(module, "enable_gradient_checkpointing")):
                module.enable_gradient_checkpointing()  # type: ignore[operator]
        fused = accelerator.device.type == "cuda"
        optimizer = torch.optim.AdamW(
            self.trained.values(), options.learning_rate, weight_decay=options.weight_decay, fused=fused
        )
        self.model, self.optimizer = accelerator.prepare(recipe, optimizer)

    def update(self, batches: Iterator[tuple[int, list[Sample]]]) -> dict[str, float]:
        accelerator, options, rows = self.accelerator, self.options, []
        rate = options.learning_rate * self.recipe.begin_step(self.done, options.steps)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        for left in reversed(range(options.accumulation)):
            number, samples = next(batches)
            _seed(accelerator.device, seed_from(options.seed, "dropout", number))
            with accelerator.no_sync(self.model) if left else nullcontext():
                losses = self.model(samples, torch.Generator().manual_seed(seed_from(options.seed, "noise", number)))
                accelerator.backward(losses["loss"] / options.accumulation)
            rows.append(torch.stack([value.detach().float() for value in losses.values()]))
        norm = accelerator.clip_grad_norm_(self.trained.values(), options.clip or math.inf)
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

    def state(self) -> dict[str, Any]:
        return {
            "step": self.done,
            "frozen": self.frozen,
            "weights": {name: parameter.data for name, parameter in self.trained.items()},
            "moments": self.optimizer.state_dict()["state"],
            "scaler": self.accelerator.scaler and self.accelerator.scaler.state_dict(),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for name, parameter in self.trained.items():
            parameter.data.copy_(state["weights"][name])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        self.done = state["step"]


def _loop(learner: _Learner, run: Run, data: Samples, options: Training) -> None:
    accelerator, main = learner.accelerator, learner.accelerator.is_main_process
    each_step = options.accumulation * accelerator.num_processes
    first = learner.done * each_step + accelerator.process_index
    batches = _batches(data, options, range(first, options.steps * each_step, accelerator.num_processes))
    recent: list[float] = []
    with tqdm(None, "training", options.steps, False, initial=learner.done, disable=None if main else True) as bar:
        while learner.done < options.steps:
            values = learner.update(batches)
            if not main:
                continue
            step, last = learner.done, learner.done == options.steps
            run.note(step, values)
            recent.append(values["loss"])
            bar.set_postfix(loss=f"{sum(recent) / len(recent):.4g}", refresh=False)
            bar.update()
            try:
                if options.sample_every and (last or step % options.sample_every == 0):
                    with torch.no_grad(), accelerator.autocast():
                        picture = learner.recipe.pictures()
                    if picture:
                        run.show(step, picture)
            finally:  # a picture that fails must not cost the steps
                if last or step % options.checkpoint_every == 0:
                    run.save(learner.state())
                    bar.clear()
                    log.info("step %d of %d: mean loss %.4g", step, options.steps, sum(recent) / len(recent))
                    recent = []


def _batches(data: Samples, options: Training, numbers: range) -> Iterator[tuple[int, list[Sample]]]:
    """Each is read while the one before it trains."""

    def read(number: int) -> tuple[int, list[Sample]]:
        first = number * options.batch_size
        return number, [data.draw(options.seed, position) for position in range(first, first + options.batch_size)]

    with ThreadPoolExecutor(1) as reader:
        ahead = deque(reader.submit(read, number) for number in numbers[:1])
        for number in numbers[1:]:
            ahead.append(reader.submit(read, number))
            yield ahead.popleft().result()
        yield ahead.popleft().result()


@contextmanager
def _accelerator(options: Training, half: str, sharing: Any) -> Iterator[Any]:
    device, precision = choose_device(options.device), options.mixed_precision
    if precision == "auto":  # `accelerate launch` says "no" unless it is told otherwise
        launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
        gpu = device.type == "cuda" and os.environ.get("ACCELERATE_USE_CPU", "").lower() != "true"
        precision = half if gpu and launched == "no" else launched  # type: ignore[assignment]
    require(precision in _FROZEN_TYPES, f"training does not support {precision}; use --mixed-precision fp16 or bf16")
    require(precision != "fp16" or device.type != "cpu", "a CPU cannot train in fp16; use --mixed-precision no or bf16")
    for sharding in ("FSDP", "DEEPSPEED", "MEGATRON_LM"):
        require(
            os.environ.get(f"ACCELERATE_USE_{sharding}", "").lower() != "true",
            f"training does not support {sharding}; launch it with --multi_gpu",
        )
    if device.type == "cuda" and "LOCAL_RANK" not in os.environ:  # a launcher deals out the GPUs itself
        torch.cuda.set_device(device)
    try:
        accelerator = Accelerator(mixed_precision=precision, cpu=device.type == "cpu", kwargs_handlers=[sharing])
        accelerator.gradient_accumulation_steps = 1  # whatever the launcher says: the loop accumulates by itself
        remedy = "trade --batch-size for --accumulation, and keep gradient checkpointing"
        with explain_out_of_memory(remedy, device=device.type):
            yield accelerator
    finally:
        AcceleratorState._reset_state(True)  # it is global, and would bind the next run to this device and precision


@atexit.register
def _part() -> None:
    """Not before the exit, for the same processes may go on to another run."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _seed(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
