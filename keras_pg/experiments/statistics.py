"""Averages with 95% intervals."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit  # scipy.stats takes longer to import than most evaluations

Interval = tuple[float, float]


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's t interval of the mean; one value has none."""
    if len(values) < 2:
        return None
    margin = _student_margin(values)
    return float(np.mean(values) - margin), float(np.mean(values) + margin)


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean of the middle half, which one lucky or unlucky seed does not move."""
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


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
    middle, margin = interquartile_mean(values), stdtrit(kept - 1, 0.975) * error
    if len(values) < 8:  # on so few, Yuen's covers only 92%
        margin = max(margin, _student_margin(values))
    return float(middle - margin), float(middle + margin)


def _student_margin(values: Sequence[float]) -> float:
    return float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))
