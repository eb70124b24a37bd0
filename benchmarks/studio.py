"""CPU seconds of what the studio redraws when a slider moves: `python -m benchmarks.studio`."""

import time
import timeit

import torch

import chromeball
from chromeball.light.frame import spot
from chromeball.probe.preview import balls_picture, map_picture
from chromeball.probe.probe import Record
from chromeball.synthetic.example import example_photo


def main() -> None:
    sun = spot(torch.tensor([0.6, 0.7, 0.2]), 1, 256)[..., None].repeat(1, 1, 3)
    probe = chromeball.Probe((0.3 + 3 * sun).numpy(), chromeball.Camera(pitch_degrees=-20), Record(method="benchmark"))
    preview = example_photo().resize((800, 600))
    actions = {
        "map and balls": lambda: (map_picture(turned := chromeball.adjust(probe, 40)), balls_picture(turned)),
        "draft": lambda: chromeball.insert(preview, probe=probe, quality="draft", expose=False),
    }
    for name, action in actions.items():
        print(f"{name}: {min(timeit.repeat(action, timer=time.process_time, repeat=3, number=1)):.2f} s")


if __name__ == "__main__":
    main()
