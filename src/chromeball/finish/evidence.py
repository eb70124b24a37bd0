"""What an engine makes of a photo. It is plain data: the finish step draws the conclusions."""

from dataclasses import dataclass, field

from PIL import Image
from torch import Tensor

from chromeball.light.camera import Camera
from chromeball.light.lights import Light


@dataclass(frozen=True)
class KeyEvidence:
    """What one source knows of the key light, in the level frame. It leaves out what it does not know.

    Irradiance is in the units of the map that it comes with, and that map holds neither light.
    """

    distribution: Tensor | None = None
    """The probability that the key lies in each texel of a lat-long grid of any size, `(rows, 2 * rows)`."""
    sun_probability: float | None = None
    """That the key is a sun."""
    sun: Light | None = None
    """The key if it is a sun."""
    soft: Light | None = None
    """The key if it is not: a window, a lamp or a bright patch of sky."""
    towards: Tensor | None = None
    """The direction in which the key was seen, which overrules every distribution."""


@dataclass(frozen=True)
class PixelMaps:
    """Coarse maps that span the photo, each `(rows, columns)` unless it says otherwise."""

    ground: Tensor
    """The probability that a pixel shows the ground or floor."""
    normals: Tensor | None = None
    """Unit vectors in the camera's frame, `(rows, columns, 3)`."""
    log_shading: Tensor | None = None
    """The natural logarithm of a pixel's luminance over its albedo's."""
    sunlit: Tensor | None = None
    """The probability that the sun shines on what a pixel shows."""


@dataclass(frozen=True)
class Evidence:
    radiance: Tensor
    """A map of any size in the camera's frame, `(rows, 2 * rows, 3)`, where 1 is the photo's white."""
    camera: Camera
    """That of the part of the photo that the engine looked at."""
    key: KeyEvidence | None = None
    """A key light that is not in the map."""
    calibrated: bool = False
    """The map's brightness can be trusted. Otherwise the finish step scales it to agree with the photo."""
    smooth: bool = False
    """The map is an average with no detail of its own, so the finish step invents some."""
    clipped: bool = False
    """The map's brightest light was cut short, and may be what is left of a sun."""
    outdoor_probability: float | None = None
    pixels: PixelMaps | None = None
    guide: "Evidence | None" = None
    """What `instant` makes of the same photo, for the finish step to weigh against a painted map."""
    confidence: float | None = None
    """The probability that the key light is within 30 degrees of the truth."""
    balls: dict[str, Image.Image] = field(default_factory=dict)
    """The painted balls behind the map, by labels such as `ev-2.5`."""
