"""What both datasets' samples look like: a scene at EV 0, with a ball at some exposure in its middle."""

from torch import Tensor

from chromeball.diffusion.canvas import Placement
from chromeball.light.colour import PAPER_GAMMA, to_bytes


def centred(canvas: int, size: int) -> Placement:
    return Placement(canvas, size, (canvas - size) // 2, (canvas - size) // 2)


def tone_mapped(linear: Tensor) -> Tensor:
    """The paper's curve, clipped to 8 bits."""
    return to_bytes(linear ** (1 / PAPER_GAMMA))
