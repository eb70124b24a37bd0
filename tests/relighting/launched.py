"""Several runs of `train relight` in one launch. A sharded one checks that each process holds half of the model."""

import json
import os
import sys
from pathlib import Path

import chromeball
from chromeball.training.sharding import ShardedLearner


def checked_update(learner, batches, update=ShardedLearner.update):
    values = update(learner, batches)
    moments = [each["exp_avg"] for each in learner.optimizer.state.values()]
    for tensors in (list(learner.recipe.model.parameters()), moments):
        assert sum(each.to_local().numel() for each in tensors) <= 0.51 * sum(each.numel() for each in tensors)
    return values


if __name__ == "__main__":
    ShardedLearner.update = checked_update
    for name, sharded, options in json.loads(sys.argv[3]):
        os.environ["ACCELERATE_USE_FSDP"] = str(sharded).lower()  # as `--use_fsdp` does, which excludes `--cpu`
        chromeball.train_relight(sys.argv[1], Path(sys.argv[2], name), **options)
