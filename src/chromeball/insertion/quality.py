"""How much is traced."""

import math
from dataclasses import dataclass

from chromeball.insertion.placement import Window

SEEDS = (0, 1)
"""What is noisy is traced twice, and the difference between the two tells noise from detail."""
_USUAL_SIDE = 150
"""In pixels, of an object in a photo of 640 by 480."""
_SAMPLE_COUNTS = [side * other for side in range(2, 17) for other in (side, side + 1)]
"""Those that Mitsuba can spread evenly."""


@dataclass(frozen=True)
class Quality:
    object_cells: int
    """An object with more pixels than this is traced at a fraction of their resolution."""
    object_samples: int
    """Paths for each cell and seed, at the usual size. An object twice as wide gets half, as its noise is finer."""
    shadow_cells: int
    """The most in which the photo shows a shadow."""
    sun_rays: int
    """The most for the silhouettes that give all the suns' shadows."""
    beams: int
    """The directions in which the ground sees the sky and the object."""
    silhouette_side: int
    """Texels across the object, as the ground sees it in one of those directions."""
    ground_nodes: int
    """Along each side of the ground: a power of two plus one."""
    photons: int
    """The paths for a caustic, or for a lamp's light on the ground."""

    def samples(self, window: Window) -> int:
        """The object's paths for each cell of `window` and each seed: at least 4."""
        allowed = self.object_samples * _USUAL_SIDE / math.sqrt(window.columns * window.rows)
        return max((count for count in _SAMPLE_COUNTS if count <= allowed), default=_SAMPLE_COUNTS[0])


QUALITIES = {
    "draft": Quality(40_000, 2, 50_000, 150_000, 96, 32, 257, 20_000),
    "normal": Quality(1_500_000, 18, 200_000, 2_000_000, 256, 56, 513, 160_000),
    "best": Quality(16_000_000, 100, 1_500_000, 16_000_000, 1024, 128, 1025, 2_000_000),
}
