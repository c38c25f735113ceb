"""Averages with 95% intervals."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

Interval = tuple[float, float]


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's t interval of the mean; one value has none."""
    if len(values) < 2:
        return None
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return float(np.mean(values) - margin), float(np.mean(values) + margin)


def interquartile_mean(values: np.ndarray | Sequence[float], axis: int = 0) -> np.ndarray:
    """The mean of the middle half, which one lucky or unlucky seed does not move."""
    return np.asarray(stats.trim_mean(values, 0.25, axis=axis))


def interquartile_interval(values: Sequence[float]) -> Interval | None:
    """Yuen's t interval of the interquartile mean; one value has none.

    Below eight values it is at least as wide as Student's. A bootstrap of so few is too narrow.
    """
    if len(values) < 2:
        return None
    ordered, cut = np.sort(values), len(values) // 4
    kept = len(values) - 2 * cut
    winsorised = np.clip(ordered, ordered[cut], ordered[-1 - cut])
    error = np.sqrt(len(values) * winsorised.var() / (kept * (kept - 1)))
    middle, margin = interquartile_mean(values), stats.t.ppf(0.975, kept - 1) * error
    if len(values) < 8:  # on so few, Yuen's covers only 92%
        margin = max(margin, stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return float(middle - margin), float(middle + margin)
