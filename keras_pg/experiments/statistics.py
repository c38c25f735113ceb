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


def bootstrap_interval(values: Sequence[float]) -> Interval | None:
    """The percentile bootstrap interval of the interquartile mean; one value has none."""
    if len(values) < 2:
        return None
    rng = np.random.default_rng(0)
    result = stats.bootstrap((values,), interquartile_mean, method="percentile", rng=rng)
    return float(result.confidence_interval.low), float(result.confidence_interval.high)
