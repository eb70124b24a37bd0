"""On real Dask clusters, bound to the loopback address. Their workers import this file, so it imports little."""

import os
import socket
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import count, islice

import psutil
import pytest

from chromeball.errors import ChromeballError, require
from chromeball.parallel import cluster
from chromeball.parallel.executor import WorkersDied
from chromeball.parallel.opening import open_executor
from chromeball.parallel.options import ParallelOptions


def start(notes):
    with notes.open("a") as file:
        print(os.getpid(), file=file)

    def work(items):
        for item in items:
            require(item != "fatal", "the models broke")
            if item == "poison":
                os._exit(1)
            yield item, ChromeballError("bad") if item == "bad" else os.getpid()

    return work


def workers():
    return [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


@pytest.fixture(autouse=True)
def no_route_lookup(monkeypatch):
    def lookup(host, *unused, **options):
        assert host == "127.0.0.1"
        return host

    monkeypatch.setattr("distributed.utils._get_ip", lookup)


def test_spreading_over_a_local_cluster(tmp_path):
    notes, others = tmp_path / "starts", workers()
    with open_executor(ParallelOptions(workers=2)) as executor:
        ours = [worker for worker in workers() if worker not in others]
        sockets = [each for process in (psutil.Process(), *ours) for each in process.net_connections()]
        assert (len(ours), {each.laddr.ip for each in sockets if each.status == "LISTEN"}) == (2, {"127.0.0.1"})

        endless = count()
        with closing(executor(partial(start, notes), endless, 2)) as outcomes:
            assert {pid for _, pid in islice(outcomes, 40)} == {worker.pid for worker in ours}
        assert next(endless) <= 40 + 2 * 2 * 2
        assert len(notes.read_text().split()) == 2

        results = dict(executor(partial(start, notes), [0, "poison", 1, "bad", 2], 2))
        kinds = {item: type(result) for item, result in results.items()}
        assert kinds == {0: int, 1: int, 2: int, "bad": ChromeballError, "poison": WorkersDied}
        with pytest.raises(ChromeballError, match="the models broke"):
            list(executor(partial(start, notes), [0, "fatal"]))
    assert not set(workers()) - set(others)


def test_a_joined_cluster_survives_a_killed_worker(estimate, shoot, out, rows, tmp_path, monkeypatch):
    others, killed = workers(), []

    def kill_once(path):
        if not killed:
            killed.extend(worker for worker in workers() if worker not in others)
            killed[0].kill()

    with cluster._local_cluster(1) as joined:
        monkeypatch.chdir(tmp_path)
        options = {"scheduler": joined.scheduler_address, "method": "auto", "on_probe": kill_once}
        made, skipped, failed = estimate("in", "out", **options)
    assert (made + skipped, failed, len(killed)) == (4, 0, 1)
    assert estimate() == (0, 4, 0)
    estimate(output=tmp_path / "alone")
    for path, row in rows(tmp_path / "alone").items():
        for ours, theirs in zip(rows()[path]["sh_total"], row["sh_total"], strict=True):
            assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize(("visible", "expected"), [(None, ["0", "1", "0"]), ("5,GPU-7f", ["5", "GPU-7f", "5"])])
def test_each_worker_sees_one_gpu(monkeypatch, visible, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [each["CUDA_VISIBLE_DEVICES"] for each in cluster.worker_environments(3)] == expected


SCRIPT_THAT_IMPORTS_TORCH = """
import torch

from chromeball.parallel.opening import open_executor
from chromeball.parallel.options import ParallelOptions


def start():
    return lambda items: ((item, torch.get_num_threads()) for item in items)


if __name__ == "__main__":
    torch.set_num_threads(6)
    with open_executor(ParallelOptions(workers=2)) as executor:
        print(*{threads for _, threads in executor(start, range(4))})
"""


def test_workers_share_the_cores_though_the_user_s_script_imports_torch_first(tmp_path):
    script = tmp_path / "label.py"
    script.write_text(SCRIPT_THAT_IMPORTS_TORCH)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    finished = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=200)
    assert finished.stdout == "3\n", finished.stderr


def test_no_scheduler_or_no_extra_gets_one_line(run, photo, monkeypatch):
    with socket.socket() as unheard, cluster.dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unheard.bind(("127.0.0.1", 0))
        status, _, messages = run("estimate", photo, "--scheduler", f"127.0.0.1:{unheard.getsockname()[1]}")
    assert (status, messages.count("\n"), "no Dask scheduler" in messages) == (1, 1, True)
    monkeypatch.setattr("chromeball.errors.find_spec", lambda name: None)
    status, _, messages = run("estimate", photo, "--workers", 2)
    assert (status, messages.count("\n"), "chromeball[cluster]" in messages) == (1, 1, True)
