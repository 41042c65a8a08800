"""Thresholds on metrics, which make an evaluation usable as a regression test."""

import math
from typing import NamedTuple

from doa_ros.core.errors import InputError
from doa_ros.evaluation.scoring.summary import METRICS, ResultRow

SIDES = ("above", "below")


class Limit(NamedTuple):
    name: str
    value: float
    side: str  # "above" or "below": the side of `value` on which the metric fails

    @classmethod
    def from_argument(cls, text: str, side: str) -> "Limit":
        """Parse `text`, the NAME=VALUE argument of `--fail-<side>`."""
        name, _, value = (part.strip() for part in text.partition("="))
        if name not in METRICS:
            raise InputError(f"--fail-{side} {text}: there is no metric '{name}': choose from {', '.join(METRICS)}")
        try:
            return cls(name, float(value), side)
        except ValueError:
            raise InputError(f"--fail-{side} {text}: write it as {name}=NUMBER") from None

    def describe_violation(self, row: ResultRow) -> str:
        """Return a message if `row` violates the limit or lacks the metric, and an empty string otherwise."""
        value, subject = row.get_value(self.name), f"{row.input}, {row.method}: {self.name}"
        if math.isnan(value):
            return f"{subject} has a limit, but was not measured"
        is_within = value <= self.value if self.side == "above" else value >= self.value
        return "" if is_within else f"{subject} is {value:.4g}, {self.side} the limit of {self.value:g}"
