"""The one training loop. A recipe says what to learn; this does the rest, through accelerate.

Every batch's samples and noise follow from the seed and the batch's number alone. So a checkpoint needs no random
state, and two processes do just what one does with twice the accumulation.
"""

import atexit
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import patch_environment
from tqdm.auto import tqdm

from chromeball.errors import explain_out_of_memory, require
from chromeball.models.devices import choose_device, describe
from chromeball.progress import log
from chromeball.training.learner import Learner, Recipe, seed
from chromeball.training.runs import Run
from chromeball.training.samples import Sample
from chromeball.training.settings import Training

_FROZEN_TYPES = {"no": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_LONGEST_SAVE = timedelta(hours=2)
"""The other processes wait this long for the main one, which may be writing 144 GB."""


class Samples(Protocol):
    """What a run trains on, such as a `Dataset`."""

    digest: str

    def __len__(self) -> int: ...

    def draw(self, seed: int, position: int) -> Sample:
        """The sample at a position of an endless order."""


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
        is_sharded = _launched_with("FSDP")
        sharing = DistributedDataParallelKwargs(broadcast_buffers=False, gradient_as_bucket_view=True)
        accelerator = stack.enter_context(_accelerator(options, half, sharing, is_sharded))
        device, main = accelerator.device, accelerator.is_main_process
        settings = {"kind": kind, **options.recorded(), **(extra or {}), "mixed_precision": accelerator.mixed_precision}
        settings["batches_per_step"] = settings.pop("accumulation") * accelerator.num_processes
        run = Run(folder, settings, data.digest, outputs)
        run.check()
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        seed(device, options.seed)
        recipe = load(device, _FROZEN_TYPES[accelerator.mixed_precision])
        sharing.find_unused_parameters = recipe.spare_parameters
        if main:
            stack.enter_context(run.locked())
        learner = _learner_type(is_sharded)(accelerator, recipe, options)
        if state := run.load(mapped=is_sharded):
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
        learner.finish()
        if main:
            recipe.export(folder)
        accelerator.wait_for_everyone()


def _learner_type(is_sharded: bool) -> type[Learner]:
    if not is_sharded:
        return Learner
    from chromeball.training.sharding import ShardedLearner  # not every build of torch has its modules

    return ShardedLearner


def _loop(learner: Learner, run: Run, data: Samples, options: Training) -> None:
    accelerator, main = learner.accelerator, learner.accelerator.is_main_process
    each_step = options.accumulation * accelerator.num_processes
    first = learner.done * each_step + accelerator.process_index
    batches = _batches(data, options, range(first, options.steps * each_step, accelerator.num_processes))
    recent: list[float] = []
    with tqdm(None, "training", options.steps, False, initial=learner.done, disable=None if main else True) as bar:
        while learner.done < options.steps:
            values = learner.update(batches)
            if not learner.reports:
                continue
            step, last = learner.done, learner.done == options.steps
            if main:
                run.note(step, values)
            recent.append(values["loss"])
            bar.set_postfix(loss=f"{sum(recent) / len(recent):.4g}", refresh=False)
            bar.update()
            try:
                if options.sample_every and (last or step % options.sample_every == 0):
                    picture = learner.pictures()
                    if picture and main:
                        run.show(step, picture)
            finally:  # a picture that fails must not cost the steps
                if last or step % options.checkpoint_every == 0:
                    bar.clear()
                    _save(learner, run, options.steps, sum(recent) / len(recent))
                    recent = []


def _save(learner: Learner, run: Run, steps: int, mean_loss: float) -> None:
    state = learner.state()
    if learner.accelerator.is_main_process:
        run.save(state)
        log.info("step %d of %d: mean loss %.4g", learner.done, steps, mean_loss)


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
def _accelerator(options: Training, half: str, sharing: Any, is_sharded: bool) -> Iterator[Any]:
    device, precision = choose_device(options.device), options.mixed_precision
    if precision == "auto":  # `accelerate launch` says "no" unless it is told otherwise
        launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
        gpu = device.type == "cuda" and os.environ.get("ACCELERATE_USE_CPU", "").lower() != "true"
        precision = half if gpu and launched == "no" else launched  # type: ignore[assignment]
    require(precision in _FROZEN_TYPES, f"training does not support {precision}; use --mixed-precision fp16 or bf16")
    require(precision != "fp16" or device.type != "cpu", "a CPU cannot train in fp16; use --mixed-precision no or bf16")
    require(precision != "fp16" or not is_sharded, "FSDP cannot train in fp16; use --mixed-precision bf16")
    for plugin in ("DEEPSPEED", "MEGATRON_LM"):
        require(not _launched_with(plugin), f"training does not support {plugin}; launch it with --multi_gpu")
    if device.type == "cuda" and "LOCAL_RANK" not in os.environ:  # a launcher deals out the GPUs itself
        torch.cuda.set_device(device)
    handlers = [sharing, InitProcessGroupKwargs(backend=None, timeout=_LONGEST_SAVE)] if is_sharded else [sharing]
    remedy = "trade --batch-size for --accumulation, and keep gradient checkpointing"
    try:
        with patch_environment(ACCELERATE_USE_FSDP="false"):  # `ShardedLearner` does the sharding
            accelerator = Accelerator(mixed_precision=precision, cpu=device.type == "cpu", kwargs_handlers=handlers)
            accelerator.gradient_accumulation_steps = 1  # whatever the launcher says: the loop accumulates by itself
            require(not is_sharded or accelerator.num_processes > 1, "FSDP needs --num_processes 2 or more")
            with explain_out_of_memory(remedy, device=device.type):
                yield accelerator
    finally:
        AcceleratorState._reset_state(True)  # it is global, and would bind the next run to this device and precision


def _launched_with(plugin: str) -> bool:
    return os.environ.get(f"ACCELERATE_USE_{plugin}", "").lower() == "true"


@atexit.register
def _part() -> None:
    """Not before the exit, for the same processes may go on to another run."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
