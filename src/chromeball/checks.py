"""Numbers from users and from files, checked before any physics is done with them."""

import math
import reprlib
from contextlib import suppress
from typing import Any

from chromeball.errors import ChromeballError

_LARGEST = 1e30
"""Leaves room for sums in single precision."""


def finite(value: Any, name: str) -> float:
    """`value` as a plain float. `name` says what it is, for the message."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(value) and abs(float(value)) < _LARGEST:
            return float(value)
    raise ChromeballError(f"{name} must be a finite number, not {reprlib.repr(value)}")


def finite_tuple(values: Any, count: int, name: str) -> tuple[float, ...]:
    """The same for a point, a vector or a colour."""
    with suppress(TypeError, ChromeballError):
        if len(values) == count:
            return tuple(finite(value, name) for value in values)
    raise ChromeballError(f"{name} must be {count} finite numbers, not {reprlib.repr(values)}")
