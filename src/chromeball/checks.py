"""Numbers from users and from files, checked before any physics is done with them."""

import math
import reprlib
from contextlib import suppress
from dataclasses import fields
from typing import Any

from chromeball.errors import ChromeballError

_LARGEST = 1e30
"""Leaves room for sums in single precision."""


def plain(value: Any) -> Any:
    """NumPy's or torch's single number as Python's, also inside a tuple or list. Anything else stays as it is."""
    if type(value) in (tuple, list):
        return type(value)(map(plain, value))
    return value.item() if getattr(value, "ndim", None) == 0 else value


def use_plain_numbers(options: Any) -> None:
    """Makes each field of a dataclass `plain`, from its `__post_init__`, so that it can be checked and recorded."""
    for field in fields(options):
        object.__setattr__(options, field.name, plain(getattr(options, field.name)))


def finite(value: Any, name: str) -> float:
    """`value` as a plain float. `name` says what it is, for the message."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(value) and abs(float(value)) < _LARGEST:
            return float(value)
    raise ChromeballError(f"{name} must be a finite number under {_LARGEST:g}, not {reprlib.repr(value)}")


def finite_tuple(values: Any, count: int, name: str) -> tuple[float, ...]:
    """The same for a point, a vector or a colour."""
    with suppress(TypeError, ChromeballError):
        if len(values) == count:
            return tuple(finite(value, name) for value in values)
    raise ChromeballError(f"{name} must be {count} finite numbers, not {reprlib.repr(values)}")
