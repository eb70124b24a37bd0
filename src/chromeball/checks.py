"""Numbers and text from users and from files, checked before any work is done with them."""

import math
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from chromeball.errors import ChromeballError, require

_LARGEST = 1e30
"""Leaves room for sums in single precision."""


def flag(name: str) -> str:
    """How the command line spells a keyword. Messages name options in this way."""
    return "--" + name.replace("_", "-")


def plain(value: Any) -> Any:
    """NumPy's or torch's single number as Python's, also inside a tuple or list. Anything else stays as it is."""
    if type(value) in (tuple, list):
        return type(value)(map(plain, value))
    return value.item() if getattr(value, "ndim", None) == 0 else value


def use_plain_numbers(options: Any) -> None:
    """Makes each field of a dataclass `plain`, from its `__post_init__`, so that it can be checked and recorded."""
    for field in fields(options):
        object.__setattr__(options, field.name, plain(getattr(options, field.name)))


def changed_fields(options: Any) -> list[str]:
    """The names of a dataclass's fields that are not at their defaults."""

    def differs(value: Any, default: Any) -> bool:
        return value is not None if default is None else value != default  # an array cannot be compared

    return [field.name for field in fields(options) if differs(getattr(options, field.name), field.default)]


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


def check_ranges(options: object, ranges: Mapping[str, tuple[float, float]], optional: bool = False) -> None:
    """Refuses a field of `options` that is outside its range. A range of integers takes only integers."""
    for name, (least, most) in ranges.items():
        value = getattr(options, name)
        if optional and value is None:
            continue
        kind, noun = (int, "whole number") if isinstance(least, int) else (int | float, "number")
        is_within = isinstance(value, kind) and least <= value <= most
        require(is_within, f"{flag(name)} must be a {noun} from {least} to {most}, not {value!r}")


def require_text(**options: object) -> None:
    """Refuses what is no string, and one with bytes that the command line could not decode."""
    for name, text in options.items():
        if not isinstance(text, str):
            raise ChromeballError(f'{name} must be text, not {text!r}; give "" for none')
        is_unicode = text.encode(errors="replace").decode() == text
        require(is_unicode, f"{flag(name)} is not valid UTF-8; set the terminal or script to UTF-8")
