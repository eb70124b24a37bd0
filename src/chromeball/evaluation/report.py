"""Scores, summed up over scenes."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import torch
from PIL import Image

Row = dict[str, Any]
_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 50
"""All at once would take 24 KB of memory for each scene."""


class Score(NamedTuple):
    """One error, summed up over the scenes. Lower is better."""

    value: float
    """The mean over the scenes, or the median where the protocol says so."""
    low: float
    """The lower end of its 95% bootstrap interval over the scenes."""
    high: float
    """The upper end of that interval."""


@dataclass(frozen=True)
class Report:
    """What `evaluate` measured."""

    title: str
    """What was scored, by which protocol, and on how many views."""
    rows: list[Row] = field(repr=False)
    """A row for each view: its scene, its yaw in degrees, its errors, and the true and estimated share of the
    sun.
    An error that is about another kind of scene is None.
    """
    scores: dict[str, Score]
    """Each error by its name."""
    constant: dict[str, Score]
    """The scores of a constant white map, as a baseline."""
    sheet: Image.Image | None = field(default=None, repr=False)
    """A picture of the input, the truth, the estimate and their renders, for the first view of each scene."""

    def table(self) -> str:
        """The scores as a table in plain text."""
        lines = [self.title, f"{'':22}{'estimate':>9}  {'95% interval':17}{'constant':>9}"]
        for name, (value, low, high) in self.scores.items():
            interval = f"{low:.3f} to {high:.3f}" if low < high else "unknown"  # as with a single scene
            lines.append(f"{name:22}{value:9.3f}  {interval:17}{self.constant[name].value:9.3f}")
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        """The scores, their intervals and the rows, as JSON values."""
        return {
            "count": len(self.rows),
            **{name: score.value for name, score in self.scores.items()},
            "intervals": {name: [score.low, score.high] for name, score in self.scores.items()},
            "constant": {name: score.value for name, score in self.constant.items()},
            "rows": self.rows,
        }

    def csv(self) -> str:
        """The rows as CSV. A scene whose name a spreadsheet would take for a formula gains a leading apostrophe."""
        writer = csv.DictWriter(text := io.StringIO(), list(self.rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(row | {"scene": "'" * (row["scene"][0] in "=+-@\t\r") + row["scene"]} for row in self.rows)
        return text.getvalue()


def summarise(rows: list[Row], names: list[str], median: bool) -> dict[str, Score]:
    """Views of one scene are not independent, so each scene's are averaged first. A score with no view is left out."""
    scores = {}
    for name in names:
        by_scene = defaultdict(list)
        for row in rows:
            if row[name] is not None:
                by_scene[row["scene"]].append(row[name])
        if by_scene:
            scores[name] = _bootstrap(torch.tensor([fmean(views) for views in by_scene.values()]), median)
    return scores


def _bootstrap(values: torch.Tensor, median: bool) -> Score:
    def centre(samples: torch.Tensor) -> torch.Tensor:
        return samples.quantile(0.5, -1) if median else samples.mean(-1)

    generator = torch.Generator().manual_seed(0)
    centres = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = torch.randint(len(values), (_RESAMPLES_AT_ONCE, len(values)), generator=generator)
        centres += centre(values[draws]).tolist()
    low, high = torch.tensor(centres).quantile(torch.tensor([0.025, 0.975])).tolist()
    return Score(float(centre(values)), low, high)
