"""How the keywords of one estimate are shared between its method and the corrections that follow it."""

from collections.abc import Mapping
from typing import Any

from chromeball.estimators.settings import REDRAWING_METHODS, EstimatorOptions
from chromeball.probe.edits import Edits, EditsBesideFov


class EstimateOptions(EstimatorOptions, EditsBesideFov, total=False):  # type: ignore[misc]
    """Both have a `strength`. It is the light's, but for a method that redraws its balls and has its own."""


def split_options(method: str, options: Mapping[str, Any]) -> tuple[Edits, dict[str, Any]]:
    """The corrections, and the keywords of `Settings`."""
    options = dict(options)
    own = {"strength": options.pop("strength")} if method in REDRAWING_METHODS and "strength" in options else {}
    edits, others = Edits.split(options)
    return edits, others | own
