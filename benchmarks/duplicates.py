"""How far perceptual hashes lie apart, for altered copies of a panorama and for different panoramas.

python benchmarks/duplicates.py PANORAMAS
"""

import logging
import sys
from itertools import combinations
from pathlib import Path

import torch

from chromeball.files.panoramas import list_panoramas
from chromeball.light.frame import resize
from chromeball.progress import log
from chromeball.training.balls.duplicates import perceptual_hash, read_panorama

CHANGES = {
    "smaller and brighter": lambda small: small * 3,
    "5% noise": lambda small: small * (1 + 0.05 * torch.randn_like(small)),
    "warmer": lambda small: small * torch.tensor([1.3, 1, 0.7]),
    "turned 1.8 degrees": lambda small: small.roll(1, 1),
    "clipped": lambda small: small.clamp(max=20 * small.median()),
}

if __name__ == "__main__":
    log.setLevel(logging.ERROR)
    torch.manual_seed(0)
    hashes, worst = [], dict.fromkeys(CHANGES, 0)
    for path in list_panoramas(Path(sys.argv[1])).values():
        hashes.append(perceptual_hash(panorama := read_panorama(path)))
        for name, change in CHANGES.items():
            worst[name] = max(worst[name], (perceptual_hash(change(resize(panorama, 100))) ^ hashes[-1]).bit_count())
    print("most bits between copies:", worst)
    print(f"fewest bits among {len(hashes)} panoramas:", min((a ^ b).bit_count() for a, b in combinations(hashes, 2)))
