"""Trains a miniature SDXL, both LoRAs and a relighter from scratch, and tests the papers' claims on them.

    python -m benchmarks.miniature PANORAMAS WORK [--fast-only]

PANORAMAS holds `train/`, `test/` and `manifest.csv`. Run it again to resume. It prints the tables, and writes
`WORK/miniature.png` and `WORK/relighter/relighter.png`.

To redo a stage, delete its record in `WORK/stages`, its outputs, and those of later stages.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import torch

from benchmarks.miniature import claims, loras, pretraining, relighter, report
from benchmarks.miniature.stages import stage
from chromeball.progress import log


def main(panoramas: Path, work: Path, fast_only: bool) -> None:
    torch.set_flush_denormal(True)
    log.setLevel(logging.ERROR)
    work.mkdir(parents=True, exist_ok=True)
    budgets = {
        "vae": partial(pretraining.train_vae, work, panoramas / "train", steps=2200),
        "latents": partial(pretraining.encode_pictures, work, panoramas / "train", count=16_000),
        "unet": partial(pretraining.train_unet, work, steps=3400),
        "controlnet": partial(pretraining.train_controlnet, work, steps=300),
        "exposure": partial(loras.train_exposure, work, panoramas, steps=800),
        "turbo-data": partial(loras.make_turbo_data, work, panoramas, photos=160),
        "turbo": partial(loras.train_turbo, work, steps=1000),
    }
    for name, run in budgets.items():
        stage(work, name, run)
    print(report.fast_tables(claims.measure_fast(work, panoramas / "test")), end="\n\n")
    if fast_only:
        return
    results = claims.measure(work, panoramas / "test")
    relit = relighter.replicate(work, panoramas)
    report.draw(work).save(work / "miniature.png")
    print(report.tables(work, results, relit))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("panoramas", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--fast-only", action="store_true", help="test only what --fast costs; train no relighter")
    main(**vars(parser.parse_args()))
