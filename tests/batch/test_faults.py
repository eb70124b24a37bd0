"""No finished result is lost, no partial file looks whole, and a rerun completes the job."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from chromeball import ChromeballError, Estimator, Probe
from chromeball.batch.table import Table
from chromeball.errors import PhotoError
from chromeball.estimators.painted.rounds import SavedRounds
from chromeball.estimators.shading import ShadingEngine

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and resource limits")

# The command, but its third map stops half written, and goes on only if the process is interrupted.
STALLING = """
import os, signal, threading
from chromeball import cli
from chromeball.probe import stored
write, count, interrupted = stored.write_hdr, iter(range(99)), threading.Event()
def interrupt(*arguments):
    interrupted.set()
    signal.default_int_handler(*arguments)
def stalling(path, *arguments):
    if next(count) == 2:
        write(path, *arguments)
        os.truncate(path, path.stat().st_size // 2)
        print("stalled", flush=True)
        interrupted.wait(120)
    write(path, *arguments)
signal.signal(signal.SIGINT, interrupt)
stored.write_hdr = stalling
cli.main()
"""


def whole_maps(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob("*.exr") if Probe.load(path)}


@contextmanager
def room_for(size):
    """Writes past this size of file fail in the kernel, as on a full disk."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_signal_in_mid_batch(estimate, shoot, out, rows, light_hub, write_photo, stop):
    for index in range(4):
        write_photo(shoot / f"more/{index}.jpg", index)
    options = [
        "-o",
        out,
        "--method",
        "instant",
        "--width",
        "64",
        "--models",
        light_hub,
        "--head",
        light_hub,
        "--batch-size",
        "2",
    ]
    with subprocess.Popen(
        [sys.executable, "-c", STALLING, "estimate", shoot, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    ) as process:
        assert any("stalled" in line for line in process.stdout)
        process.send_signal(getattr(signal, stop))
        messages = process.communicate()[1]
    if stop == "SIGINT":
        assert (process.returncode, list(out.rglob("*.partial"))) == (130, [])
        assert messages.splitlines()[1:] == ["interrupted: finished work is kept; run the same command to resume"]
    finished = whole_maps(out)
    assert len(rows()) == len(finished) in ((2,) if stop == "SIGKILL" else (4, 6))
    assert estimate() == (8 - len(finished), len(finished), 0)
    assert finished.items() <= whole_maps(out).items()
    assert len(rows()) == len(whole_maps(out)) == 8


def test_a_kill_in_mid_row(estimate, out, rows):
    estimate(table_only=True)
    os.truncate(out / "chromeball.jsonl", (out / "chromeball.jsonl").stat().st_size - 100)
    assert (estimate(table_only=True), len(rows())) == ((1, 3, 0), 4)


def test_ctrl_c_in_iterative_says_that_it_resumes(run, photo, quick, monkeypatch):
    flags = [part for name, value in quick.items() for part in (f"--{name.replace('_', '-')}", value)]
    command = ("estimate", photo, "--method", "iterative", "--balls-per-round", 1, "--ev", 0, *flags)
    keep = SavedRounds.__setitem__
    with monkeypatch.context() as patch:
        patch.setattr(SavedRounds, "__setitem__", lambda *given: (keep(*given), signal.default_int_handler(2, None)))
        status, _, messages = run(*command)
    assert (status, messages.splitlines()[-1].endswith("run the same command to resume")) == (130, True)
    status, _, messages = run(*command)
    assert (status, "resuming after round 1" in messages) == (0, True)


@pytest.mark.parametrize("short", [1, 5000])
def test_a_disk_that_fills_in_a_map_stops_the_run(estimate, shoot, out, rows, guessed, short):
    estimate(shoot / "a.jpg", out.with_name("sample"))
    guessed.clear()
    size = out.with_name("sample").joinpath("a.exr").stat().st_size
    with room_for(size - short), pytest.raises(ChromeballError, match=r"a\.exr: cannot be written"):
        estimate(batch_size=1)
    assert len(guessed) < 4
    assert not (out / "a.exr").exists() and not list(out.rglob("*.partial"))
    assert (sum(estimate()), len(rows()), len(whole_maps(out))) == (4, 4, 4)


def test_a_disk_that_fills_in_the_table_leaves_whole_rows(estimate, rows):
    with room_for(1800), pytest.raises(ChromeballError, match=r"jsonl: cannot be written.*same command resumes"):
        estimate(table_only=True, batch_size=1)
    assert len(rows()) == 2
    assert estimate(table_only=True) == (2, 2, 0)


def test_a_read_only_folder(estimate, out, rows, guessed, monkeypatch):
    """Modes do not bind root, so they are mocked."""
    (out / "deep/er").mkdir(parents=True)
    locked, access = [out], os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path not in locked and access(path, mode))
    with pytest.raises(ChromeballError, match="is read-only"):
        estimate()
    assert guessed == []
    locked[:] = [out / "deep/er"]
    assert (estimate(), "is read-only" in rows()["deep/er/c.png"]["error"]) == ((3, 0, 1), True)
    locked.clear()
    assert (estimate(), {row["status"] for row in rows().values()}) == ((1, 3, 0), {"ok"})
    locked[:] = [out]
    assert estimate() == (0, 4, 0)


def test_two_runs_into_one_folder(estimate, out, rows, monkeypatch):
    meeting, add = threading.Barrier(2, timeout=60), Table.add
    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Table, "add", lambda *given: (meeting.wait(), add(*given)))
        counts = list(pool.map(lambda _: estimate(batch_size=2), range(2)))
    assert [(made + skipped, failed) for made, skipped, failed in counts] == [(4, 0)] * 2
    assert len(rows()) == len(whole_maps(out)) == 4
    assert estimate() == (0, 4, 0)


def test_tidying_loses_no_row_that_another_run_adds(out, rows):
    def add_twice(name):
        for index in range(40):
            Table(out).add([{"path": f"{name}{index}"}] * 2)
            Table(out).tidy()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_twice, "abc"))
    assert len(rows()) == 120


def test_loops_of_links_pipes_and_impossible_names(estimate, shoot, rows, write_photo):
    (shoot / "deep/up").symlink_to("..")
    (shoot / "self.jpg").symlink_to("self.jpg")
    os.mkfifo(shoot / "pipe.jpg")
    long = write_photo(shoot / f"{'x' * 251}.jpg", 0).name
    (shoot / long).with_suffix(".png").symlink_to(long)  # so that both need a longer name still
    assert estimate() == (4, 0, 4)
    assert [row["status"] for row in rows().values()].count("ok") == 4
    assert estimate(shoot / "self.jpg/a.jpg") == (0, 0, 1)


def test_a_method_that_blames_a_photo_goes_on_and_one_that_blames_its_models_stops(estimate, rows, monkeypatch):
    def predict(engine, photos, positions):
        raise ChromeballError(f"{blamed}: is damaged") if blamed else PhotoError(f"{photos[0].name}: is black")

    monkeypatch.setattr(ShadingEngine, "predict", predict)
    monkeypatch.setattr(ShadingEngine, "prepare", lambda engine, photos: None)
    blamed = None
    assert (estimate(method="shading"), len(rows())) == ((0, 0, 4), 4)
    blamed = "a checkpoint"
    with pytest.raises(ChromeballError, match="a checkpoint"):
        estimate(method="shading")


def test_any_failure_to_decode_is_that_photos_alone(estimate, rows, monkeypatch):
    read = Estimator.read
    monkeypatch.setattr(Estimator, "read", lambda *given: [][0] if given[1].name == "b.jpg" else read(*given))
    assert (estimate(), rows()["b.jpg"]["status"]) == ((3, 0, 1), "failed")
