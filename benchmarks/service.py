"""`chromeball serve` under many clients on the loopback, beside a folder run of the same photos.

python -m benchmarks.service PHOTOS [--clients 16] [--seconds 60]

Both run on this machine, one after the other, with loaded models. Where other work shares the cores, read the ratio of
the CPU seconds.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

import chromeball

_MEMORY_SAMPLES = 6


class Rate(NamedTuple):
    photos: int
    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.photos / self.seconds:.2f} photos/s, {self.cpu_seconds / self.photos:.3f} CPU s a photo"


def folder_rate(photos: list[Path], total: int) -> Rate:
    """A first, small run pays for the imports."""
    for count in (1, total):
        with tempfile.TemporaryDirectory() as folder:
            for number, photo in enumerate(islice(cycle(photos), count)):
                shutil.copy(photo, Path(folder, f"{number}{photo.suffix}"))
            start, cpu_start = time.perf_counter(), time.process_time()
            chromeball.estimate_folder(folder, method="instant")
            rate = Rate(count, time.perf_counter() - start, time.process_time() - cpu_start)
            assert len(list(Path(folder).glob("*.exr"))) == count
    return rate


def service_rate(photos: list[Path], clients: int, seconds: float) -> Rate:
    uploads = [(photo.name, photo.read_bytes()) for photo in photos]

    def send_until(end: float, first: int) -> list[int | str]:
        """Each answer's status, or the name of the failure."""
        outcomes: list[int | str] = []
        with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
            while time.perf_counter() < end:
                upload = uploads[(first + len(outcomes)) % len(uploads)]
                try:
                    outcomes.append(client.post("/estimate", files={"photo": upload}).status_code)
                except httpx.HTTPError as error:
                    outcomes.append(type(error).__name__)
        return outcomes

    command = [sys.executable, "-m", "chromeball", "serve", "--method", "instant"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ThreadPoolExecutor(clients) as pool:
        try:
            address, process = server.stdout.readline().strip(), psutil.Process(server.pid)
            send_until(time.perf_counter() + 1, 0)
            start, cpu_start = time.perf_counter(), sum(process.cpu_times()[:2])
            running = [pool.submit(send_until, start + seconds, 3 * number) for number in range(clients)]
            memory = []
            for _ in range(_MEMORY_SAMPLES):
                time.sleep(seconds / _MEMORY_SAMPLES)
                memory.append(round(process.memory_info().rss / 1e6))
            outcomes = Counter(outcome for client in running for outcome in client.result())
            rate = Rate(outcomes[200], time.perf_counter() - start, sum(process.cpu_times()[:2]) - cpu_start)
        finally:
            server.terminate()
    print(f"answers: {dict(outcomes)}\nresident MB over the run: {memory}")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photos")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=60)
    given = parser.parse_args()
    photos = sorted(given.photos.glob("*.jpg"))
    served = service_rate(photos, given.clients, given.seconds)
    folder = folder_rate(photos, served.photos)
    by_clock = (served.photos / served.seconds) / (folder.photos / folder.seconds)
    by_cpu = (served.photos / served.cpu_seconds) / (folder.photos / folder.cpu_seconds)
    print(f"service: {served}\nfolder: {folder}\nratio: {by_clock:.0%} by the clock, {by_cpu:.0%} by CPU time")


if __name__ == "__main__":
    main()
