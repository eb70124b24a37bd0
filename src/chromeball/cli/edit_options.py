"""How the edits are spelled on the command line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter, Token

from chromeball.errors import ChromeballError
from chromeball.probe.edits import Edits, Pair, Shadow


def _pairs(tokens: Sequence[Token]) -> tuple[Pair, ...]:
    pairs = []
    for token in tokens:
        try:
            first, second = map(float, token.value.split(","))
        except ValueError:
            example = "two numbers with a comma and no space, such as 120,55"
            raise ChromeballError(f"{token.keyword} takes {example}, not {token.value!r}") from None
        pairs.append((first, second))
    return tuple(pairs)


def _spelled(metavar: str, arrange: Callable[[tuple[Pair, ...]], Any]) -> Parameter:
    """Each word of `metavar` stands for one pair of numbers, of which the first may be negative."""
    return Parameter(
        metavar=metavar,
        n_tokens=len(metavar.split()),
        converter=lambda _, tokens: arrange(_pairs(tokens)),
        accepts_keys=False,
        allow_leading_hyphen=True,
    )


def _first(pairs: tuple[Pair, ...]) -> Pair:
    return pairs[0]


def _in_threes(pairs: tuple[Pair, ...]) -> list[tuple[Pair, ...]]:
    return [pairs[start : start + 3] for start in range(0, len(pairs), 3)]


Point = Annotated[Pair | None, _spelled("X,Y", _first)]


@Parameter(name="*", group="Corrections (points are X,Y in pixels of the upright photo)")
@dataclass(frozen=True, kw_only=True)
class Corrections(Edits):
    key: Annotated[Pair | None, _spelled("AZIMUTH,ELEVATION", _first)] = None
    key_at: Point = None
    shadow: Annotated[list[Shadow] | None, _spelled("FOOT TIP SHADOW_TIP", _in_threes)] = None
    match_shadow: Annotated[tuple[Pair, Pair] | None, _spelled("LIT SHADED", tuple)] = None
    horizon: Annotated[tuple[Pair, Pair] | None, _spelled("X,Y X,Y", tuple)] = None


def edit_keywords(corrections: Corrections | None) -> dict[str, Any]:
    """Those that the user set, for the Python API."""
    return corrections.given() if corrections else {}
