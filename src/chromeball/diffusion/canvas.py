"""The square canvas that SDXL paints on, and the ball's place in it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from chromeball.errors import require
from chromeball.files.photos import fitted_size
from chromeball.files.pictures import to_tensor
from chromeball.light.ball import disc


def letterbox(image: Image.Image, size: int) -> Tensor:
    """A picture fitted by its longer side and centred on black, `(size, size, 3)` in 8 bits."""
    fitted = image.resize(fitted_size(*image.size, size), Image.Resampling.LANCZOS)
    canvas = Image.new("RGB", (size, size))
    canvas.paste(fitted, ((size - fitted.width) // 2, (size - fitted.height) // 2))
    return to_tensor(canvas)


@dataclass(frozen=True)
class Placement:
    """In pixels of the canvas."""

    canvas: int
    size: int
    left: int
    top: int

    @classmethod
    def on(cls, image: Image.Image, canvas: int, size: int, position: tuple[float, float]) -> "Placement":
        """`position` is the ball's centre, in shares of the picture's width and height."""
        corner = []
        for share, side in zip(position, fitted_size(*image.size, canvas), strict=True):
            margin = size / 2 / side
            require(margin <= 0.5, f"a ball of {size} pixels does not fit in this picture; lower --ball-size to {side}")
            require(
                margin <= share <= 1 - margin,
                f"a ball at {position[0]:g},{position[1]:g} is not inside the picture; "
                f"{share:g} must lie between {margin + 0.005:.2f} and {0.995 - margin:.2f}",
            )
            corner.append(int((canvas - size) / 2 + (share - 0.5) * side))
        return cls(canvas, size, *corner)

    def crop(self, canvases: Tensor) -> Tensor:
        return canvases[..., self.top : self.top + self.size, self.left : self.left + self.size, :]

    def paste(self, canvas: Tensor, ball: Tensor) -> Tensor:
        """A copy of the canvas with the ball's disc in it."""
        canvas = canvas.clone()
        self.crop(canvas).copy_(ball.where(disc(self.size)[..., None], self.crop(canvas)))
        return canvas

    def depth_disc(self) -> Tensor:
        """Where the control picture is white, `(canvas, canvas)`."""
        radius, ticks = self.size // 2, torch.arange(self.canvas)
        return (ticks - self.left - radius) ** 2 + (ticks[:, None] - self.top - radius) ** 2 <= radius**2

    def latent_mask(self, frame: int) -> Tensor:
        """How much of each latent is painted: a slightly larger disc, sampled as the paper does."""
        margin = round(10 * self.canvas / 1024)
        left, top, size = self.left - margin, self.top - margin, self.size + 2 * margin
        mask = F.pad(disc(size).float(), (left, self.canvas - left - size, top, self.canvas - top - size))
        return F.interpolate(mask[None, None], (frame, frame), mode="bilinear")[0, 0]

    def carry(self, noise: Tensor) -> Tensor:
        """Noise moved along with the ball, so that a seed paints a like ball anywhere."""
        centred, cell = (self.canvas - self.size) // 2, self.canvas // noise.shape[-1]
        return noise.roll([-((centred - edge) // cell) for edge in (self.top, self.left)], (-2, -1))
