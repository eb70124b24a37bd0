"""What is asked of a renderer. The balls have one in closed form, and meshes have one on Mitsuba."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from chromeball.insertion.beams import Beams
from chromeball.insertion.illumination import Illumination
from chromeball.insertion.placement import Viewpoint, Window

GroundFunction = Callable[[Tensor], Tensor]
"""From `(points, 3)` on the ground to `(points, 3)` RGB."""


@dataclass(frozen=True)
class Surroundings:
    """All that lights the object."""

    light: Illumination
    ground: Tensor
    """The ground map of the radiance that leaves the ground. Shadows are in it already, so paths end there."""


class Renderer(Protocol):
    outline: Tensor
    """A few thousand points whose hull holds the object, `(points, 3)`."""

    def points_in_view(self, view: Viewpoint, window: Window) -> tuple[Tensor, Tensor]:
        """The point that a ray through each cell of `window` meets, `(rows, columns, 3)`, and whether it meets any."""

    def shadow(self, beams: Beams, side: int) -> GroundFunction:
        """The share of the light of `beams` that the object keeps from the ground.

        Each beam's silhouette is as sharp as a picture `side` texels square.
        """

    def reflection(self, beams: Beams, side: int, surroundings: Surroundings) -> GroundFunction:
        """The mean radiance that the object scatters down along `beams`, from pictures `side` texels square."""

    def direct_light(self, light: Illumination, points: Tensor, paths: int) -> Tensor | None:
        """The irradiance at `(..., 3)` ground points that is too sharp for beams to find: a caustic, or a lamp's light.

        It takes about `paths` paths, and is None if the object gives no such light.
        """

    def picture(self, view: Viewpoint, window: Window, samples: int, surroundings: Surroundings) -> Tensor:
        """The object alone as premultiplied RGBA, `(rows, columns, 4)`, from `samples` paths a cell and pass."""
