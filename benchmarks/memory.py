"""Peak memory of `turbo` from loading to the map, optionally under a cap on the GPU. Prints JSON.

python -m benchmarks.memory MODELS [--cap GB] [--fast] [--steps 30] [--device cpu]
"""

import argparse
import json
import threading
import time
from dataclasses import asdict
from pathlib import Path

import psutil
import torch

import chromeball
from benchmarks.speed import photo
from chromeball.models.devices import GB, choose_device, describe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--cap", type=float)
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--canvas", type=int, default=1024)
    parser.add_argument("--device")
    arguments = vars(parser.parse_args())
    device, cap = choose_device(arguments["device"]), arguments.pop("cap")
    if cap:
        torch.cuda.set_per_process_memory_fraction(cap * GB / torch.cuda.mem_get_info(device)[1], device)
    own = [0]  # resident pages, less those mapped from files, which the system can drop

    def watch() -> None:
        while True:
            memory = psutil.Process().memory_info()
            own[0] = max(own[0], memory.rss - memory.shared)
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    estimator = chromeball.Estimator("turbo", **arguments)
    painter, footprint = estimator.engine.loaded
    row = {"weights_gb": footprint.weights / GB, "host_gb_while_loading": own[0] / GB}
    if device.type == "cuda":
        row["device_gb_while_loading"] = torch.cuda.max_memory_allocated(device) / GB
    start = time.perf_counter()
    estimator(photo(0))
    row |= {"first_photo_seconds": time.perf_counter() - start, "host_gb": own[0] / GB}
    if device.type == "cuda":
        row["device_gb"] = torch.cuda.max_memory_reserved(device) / GB
    rounded = {key: round(value, 2) for key, value in row.items()}
    print(json.dumps({"device": describe(device), "cap_gb": cap, "plan": asdict(painter.plan), **rounded}))


if __name__ == "__main__":
    main()
