"""How much is traced."""

import math
from dataclasses import dataclass

from chromeball.insertion.placement import Window

SEEDS = (0, 1)
"""Everything is traced twice, and the difference between the two tells noise from detail."""


@dataclass(frozen=True)
class Budget:
    cells: int
    """A window with more pixels than this is traced at a fraction of their resolution."""
    paths: int

    def share(self, fraction: float) -> "Budget":
        return Budget(int(self.cells * fraction), int(self.paths * fraction))

    def samples(self, window: Window) -> int:
        """Paths a cell for each seed: a square, as the sampler needs, from 4 to 64."""
        side = math.isqrt(self.paths // (len(SEEDS) * window.columns * window.rows))
        return min(max(side, 2), 8) ** 2


@dataclass(frozen=True)
class Quality:
    body: Budget
    soft_shadows: Budget
    hard_shadows: Budget
    ground_texels: int


QUALITIES = {
    "draft": Quality(Budget(40_000, 60_000), Budget(2_500, 20_000), Budget(50_000, 100_000), 128),
    "normal": Quality(Budget(1_500_000, 3_000_000), Budget(40_000, 450_000), Budget(200_000, 400_000), 512),
    "best": Quality(Budget(16_000_000, 24_000_000), Budget(200_000, 8_000_000), Budget(1_500_000, 8_000_000), 1024),
}
