"""Exploration noise that lasts. Both backends draw it in NumPy, ahead of the steps."""

import numpy as np


def hold(
    rng: np.random.Generator, fresh: np.ndarray, previous: np.ndarray, correlation: float
) -> np.ndarray:
    """Each step of `fresh` [T, N, width] keeps the noise of the one before, with chance ρ.

    Steps k apart then correlate by ρ^k, as in an AR(1) process. Each step's own distribution is
    unchanged, which makes this serve for Gumbel noise too. `previous` is [N, width].
    """
    if correlation == 0:
        return fresh
    steps, count = fresh.shape[:2]
    redrawn = rng.random((steps, count)) >= correlation
    latest_draw = np.maximum.accumulate(redrawn * np.arange(1, steps + 1)[:, None])
    return np.concatenate([previous[None], fresh])[latest_draw, np.arange(count)]
