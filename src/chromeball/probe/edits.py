"""The corrections that `edit`, `estimate`, `insert` and `export` all take. It loads no heavy library."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict

from chromeball.checks import finite, finite_tuple, flag
from chromeball.errors import require

Pair = tuple[float, float]
Shadow = tuple[Pair, Pair, Pair]
"""An upright thing's foot, its tip, and its shadow's tip."""

_RANGES = {
    "key_size": (0, 180),
    "key_strength": (0, 1e6),
    "key_kelvin": (1000, 40000),
    "fill": (0, 1e6),
    "strength": (0, 1e12),
    "camera_height": (0, 1e6),
    "pitch": (-90, 90),
    "roll": (-180, 180),
}
_MOST_SHADOWS = 32


@dataclass(frozen=True, kw_only=True)
class Edits:
    """Corrections to a probe. `edit`, `estimate`, `insert` and `export` take each field as a keyword.

    Angles are in degrees. Points are X,Y in pixels from the top left of the upright photo.
    """

    key: Pair | None = None
    """Move the key light to these degrees right of the camera's heading, and above the horizon."""
    key_at: Pair | None = None
    """Move the key light to a sun or lamp that the photo shows at this pixel."""
    shadow: Sequence[Shadow] | None = None
    """Find the sun from three pixels: an upright thing's foot, its tip, and its shadow's tip. Repeat it for more."""
    key_size: float | None = None
    """The key light's width in degrees, which sets how soft shadows are. The sun's is 0.53."""
    key_strength: float | None = None
    """A factor on the key light's brightness."""
    key_kelvin: float | None = None
    """The key light's colour temperature in kelvin. 6500 is white, and lower is warmer."""
    fill: float | None = None
    """A factor on all the light but the key."""
    match_shadow: tuple[Pair, Pair] | None = None
    """Match the depth and colour of shadows to two pixels of the same ground: one lit, and one in shade."""
    turn: float | None = None
    """Turn all the light to the right by this many degrees."""
    strength: float | None = None
    """A factor on all the light."""
    fov: float | None = None
    """The field of view in degrees across the photo's longer side.
    By default it is read from EXIF, or else estimated.
    """
    pitch: float | None = None
    """The angle in degrees by which the camera looks above the horizon."""
    roll: float | None = None
    """The angle in degrees by which the camera's right side is lowered."""
    camera_height: float | None = None
    """The camera's height above the ground in metres, which is 1.5 by default."""
    horizon: tuple[Pair, Pair] | None = None
    """Find the camera's pitch and roll from two pixels on the horizon."""

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            object.__setattr__(self, name, _cleaned(name, value))
        require(self.camera_height is None or self.camera_height > 0, "the camera's height must be above 0 metres")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            require(
                value is None or low <= value <= high, f"{flag(name)} must be from {low:g} to {high:g}, not {value}"
            )
        if self.key:
            require(abs(self.key[1]) <= 90, f"--key's elevation must be from -90 to 90 degrees, not {self.key[1]:g}")
        require(
            self.strength is None or self.strength > 0, f"the light's strength must be above 0, not {self.strength}"
        )
        require(self.fov is None or 0 < self.fov < 180, f"the field of view must lie between 0 and 180, not {self.fov}")
        aims = [flag(name) for name in ("key", "key_at", "shadow") if getattr(self, name)]
        require(len(aims) < 2, f"{' and '.join(aims)} each set the key light's direction; give one of them")
        tilted = self.pitch is not None or self.roll is not None
        require(not (self.horizon and tilted), "--horizon sets the pitch and roll; give it without --pitch and --roll")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "Edits":
        """Those of some keywords that are edits."""
        return cls(**{name: values[name] for name in EDIT_NAMES if name in values})

    @classmethod
    def split(cls, values: Mapping[str, Any]) -> tuple["Edits", dict[str, Any]]:
        """The edits among some keywords, and the other keywords."""
        return cls.among(values), {name: value for name, value in values.items() if name not in EDIT_NAMES}

    @classmethod
    def only(cls, values: Mapping[str, Any]) -> "Edits":
        """From keywords that must all be edits."""
        edits, unknown = cls.split(values)
        if unknown:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        return edits

    def given(self) -> dict[str, Any]:
        """Those that are set, as keywords."""
        return {name: value for name in EDIT_NAMES if (value := getattr(self, name)) is not None}

    def __bool__(self) -> bool:
        return bool(self.given())

    def __str__(self) -> str:
        """As they are typed on the command line."""
        words = []
        for name, value in self.given().items():
            for repeat in value if name == "shadow" else [value]:
                words += [flag(name), *_spelled(repeat)]
        return shlex.join(words)

    @property
    def of_camera(self) -> "Edits":
        """Without those that change the light."""
        names = ("fov", "pitch", "roll", "camera_height", "horizon")
        return Edits(**{name: getattr(self, name) for name in names})

    @property
    def has_pixels(self) -> bool:
        """Whether any of them names a point in the photo."""
        return bool(self.key_at or self.shadow or self.match_shadow or self.horizon)

    @property
    def changes_key(self) -> bool:
        """Whether there must be a key light for them to work on."""
        own = (self.key, self.key_at, self.shadow, self.key_size, self.key_strength, self.key_kelvin, self.match_shadow)
        return any(value is not None for value in own)


EDIT_NAMES = tuple(field.name for field in fields(Edits))


class EditsBesideFov(TypedDict, total=False):
    """`Edits` as keywords, for a function that names `fov` itself."""

    key: Pair | None
    key_at: Pair | None
    shadow: Shadow | Sequence[Shadow] | None
    key_size: float | None
    key_strength: float | None
    key_kelvin: float | None
    fill: float | None
    match_shadow: tuple[Pair, Pair] | None
    turn: float | None
    strength: float | None
    pitch: float | None
    roll: float | None
    camera_height: float | None
    horizon: tuple[Pair, Pair] | None


class EditOptions(EditsBesideFov, total=False):
    """`Edits` as keywords."""

    fov: float | None


def _cleaned(name: str, value: Any) -> Any:
    """As plain floats and tuples, whatever sequences and numbers it came in."""
    if name in ("key", "key_at"):
        return finite_tuple(value, 2, flag(name))
    if name in ("match_shadow", "horizon"):
        return _points(value, 2, name)
    if name == "shadow":
        shadows = [value] if _depth(value) < 3 else value
        require(len(shadows) <= _MOST_SHADOWS, f"give --shadow at most {_MOST_SHADOWS} times")
        return tuple(_points(shadow, 3, name) for shadow in shadows)
    return finite(value, flag(name))


def _points(value: Any, count: int, name: str) -> tuple[tuple[float, ...], ...]:
    require(_depth(value) == 2 and len(value) == count, f"{flag(name)} takes {count} points, each as X,Y")
    return tuple(finite_tuple(point, 2, f"a point of {flag(name)}") for point in value)


def _depth(value: Any) -> int:
    """How deeply sequences are nested in it."""
    try:
        return 0 if isinstance(value, str) else 1 + _depth(value[0])
    except (TypeError, LookupError):
        return 0


def _spelled(value: Any) -> list[str]:
    if _depth(value) == 2:
        return [word for point in value for word in _spelled(point)]
    return [",".join(f"{number:g}" for number in (value if _depth(value) else [value]))]
