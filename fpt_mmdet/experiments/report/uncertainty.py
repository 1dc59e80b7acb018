"""Means over seeds, and how far a difference between two of them can be trusted."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.stats import t

CONFIDENCE = 0.95
RESOLUTION = 0.05  # a table would show less as 0.0


class Difference(NamedTuple):
    mean: float
    #: Half the width of the confidence interval; None where a side has only one seed.
    margin: float | None

    @property
    def verdict(self) -> str:
        if self.margin is None:
            return "noise unknown"
        if abs(self.mean) <= max(self.margin, RESOLUTION):
            return "within noise"
        return "better" if self.mean > 0 else "worse"


def spread(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def difference(values: Sequence[float], baseline: Sequence[float]) -> Difference:
    """By Welch's t-interval, which lets the two have spreads of their own."""
    mean, sides = fmean(values) - fmean(baseline), (values, baseline)
    if min(map(len, sides)) < 2:
        return Difference(mean, None)
    variances = [stdev(side) ** 2 / len(side) for side in sides]
    if not any(variances):
        return Difference(mean, 0.0)
    freedom = sum(variances) ** 2 / sum(
        variance**2 / (len(side) - 1) for variance, side in zip(variances, sides, strict=True)
    )
    return Difference(mean, float(t.ppf((1 + CONFIDENCE) / 2, freedom)) * sum(variances) ** 0.5)
