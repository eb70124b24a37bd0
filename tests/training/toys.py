"""A dataset and a recipe small enough to run by the dozen. As a script: `toys.py DATA OUTPUT SETTINGS [DEATH]`."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from chromeball.errors import require
from chromeball.training.dataset import Dataset
from chromeball.training.learner import Recipe
from chromeball.training.settings import Training
from chromeball.training.shards import DatasetSource, build_dataset
from chromeball.training.trainer import train


class Points:
    """Two samples for each file that holds a number."""

    def __init__(self, device):
        pass

    def read(self, source):
        text = source.path.read_text()
        require(text.isdigit(), f"{source.path}: not a number")
        return int(text)

    def samples(self, number, seed):
        generator = torch.Generator().manual_seed(seed)
        for _ in range(2):
            picture = torch.randint(256, (4, 5, 3), generator=generator, dtype=torch.uint8)
            yield {"x.npy": torch.randn(3, generator=generator), "png": picture, "json": {"number": number}}


def write_sources(folder, groups):
    folder.mkdir()
    for number in range(len(groups)):
        (folder / f"{number}.txt").write_text(str(number))
    return [DatasetSource(folder / f"{number}.txt", str(number), group) for number, group in enumerate(groups)]


def build(folder, sources, maker=Points, settings=None, **options):
    return build_dataset(folder, "points", settings or {"size": (4, 5)}, sources, maker, seed=0, per_shard=2, **options)


class Line(Recipe):
    """Learns a sum, through dropout and noise."""

    def __init__(self, device, dtype, frozen=1.0):
        super().__init__()
        self.fixed = nn.Parameter(torch.full((3,), frozen, device=device, dtype=dtype), requires_grad=False)
        self.layers = nn.Sequential(nn.Linear(3, 16), nn.Dropout(0.05), nn.Linear(16, 1)).to(device, dtype)

    def forward(self, samples, generator):
        points = torch.stack([sample["x.npy"] for sample in samples])
        points = (points + 0.1 * torch.randn(points.shape, generator=generator)).to(self.fixed.device)
        error = self.layers(points)[:, 0] - (points * self.fixed).sum(1)
        return {"loss": error.square().mean(), "distance": error.abs().mean()}

    def pictures(self):
        return Image.new("L", (2, 2), int(torch.rand(()) * 255))

    def export(self, folder):
        save_file(self.layers.state_dict(), folder / "line.safetensors")


def fit(data, output, recipe=Line, **settings):
    defaults = {"steps": 9, "learning_rate": 0.02, "batch_size": 2, "accumulation": 2, "device": "cpu"}
    options = Training(**defaults | {"checkpoint_every": 3, "sample_every": 2} | settings)
    train(output, "line", recipe, Dataset(data, "points"), options, ["line.safetensors"])
    return (output / "line.safetensors").read_bytes()


def launch_two(*command):
    """Two machines' `accelerate launch`, on loopback. They meet at this process's store, which listens only there."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"WORLD_SIZE": "2", "LOCAL_RANK": "0", "GLOO_SOCKET_IFNAME": "lo", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--cpu", "--num_machines=2", "--num_processes=2"]
    launcher += ["--main_process_ip=127.0.0.1", f"--main_process_port={port}", "--num_cpu_threads_per_process=1"]
    machines = [
        subprocess.Popen(
            [*launcher, f"--machine_rank={rank}", *map(str, command)],
            env={**os.environ, **shared, "RANK": str(rank)},
            start_new_session=True,
        )
        for rank in range(2)
    ]
    try:
        assert [machine.wait(600) for machine in machines] == [0, 0]
    finally:
        for machine in machines:
            if machine.poll() is None:
                os.killpg(machine.pid, signal.SIGKILL)
        del store


def _die_while_saving(step, save, state, file):
    if state["step"] == step:
        file.write(b"half a checkpoint")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    save(state, file)


if __name__ == "__main__":
    for death in sys.argv[4:]:
        torch.save = partial(_die_while_saving, int(death), torch.save)
    for settings in json.loads(sys.argv[3]):
        fit(Path(sys.argv[1]), Path(sys.argv[2]), **settings)
