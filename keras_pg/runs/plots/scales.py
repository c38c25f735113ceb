"""Axes on which neither one wild value nor one long run hides the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullFormatter

LONG_RUN = 8  # times the shortest, from which steps are drawn on a log scale
# In sizes of the bulk: how far out a value must be to force a cut, and where the cut is made.
WILD, SHOWN = 15, 3


class Curve(NamedTuple):
    steps: np.ndarray
    values: np.ndarray


def fit_steps(axes: Axes, curves: Sequence[Curve]) -> None:
    ends = [curve.steps[-1] for curve in curves]
    uneven = max(ends) >= LONG_RUN * min(ends) > 0
    if uneven:
        axes.set_xscale("log", nonpositive="mask")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("environment steps" + (" (log scale)" if uneven else ""))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def fit_values(axes: Axes, coloured: Sequence[tuple[Curve, str]]) -> None:
    """Leaves wild values off the scale, marks them at its edge, and says how far they reach."""
    values = np.concatenate([curve.values for curve, _ in coloured])
    bulk = np.concatenate([_bulk(curve.values) for curve, _ in coloured])
    size = max(np.ptp(bulk), abs(np.median(bulk)))
    low, high = values.min(), values.max()
    if size and low < bulk.min() - WILD * size:
        low = values[values >= bulk.min() - SHOWN * size].min()
    if size and high > bulk.max() + WILD * size:
        high = values[values <= bulk.max() + SHOWN * size].max()
    wild = values[(values < low) | (values > high)]
    if not wild.size:
        return
    margin = 0.08 * (high - low or size)
    axes.set_ylim(low - margin, high + margin)
    for (steps, own), colour in coloured:
        for beyond, edge, marker in (
            (own < low, low - margin, "v"),
            (own > high, high + margin, "^"),
        ):
            if beyond.any():
                marks = np.full(beyond.sum(), edge)
                axes.scatter(steps[beyond], marks, c=colour, marker=marker, clip_on=False, zorder=3)
    furthest = wild[np.abs(wild - np.median(bulk)).argmax()]
    axes.set_xlabel(
        f"{axes.get_xlabel()}\ntriangles: {wild.size:,} off the scale, as far as {furthest:.3g}"
    )


def _bulk(values: np.ndarray) -> np.ndarray:
    """The ends of a curve's middle four fifths, and where it finished, which always matters."""
    if values.size < 3:
        return values
    low, high = np.quantile(values, 0.1, method="higher"), np.quantile(values, 0.9, method="lower")
    return np.array([low, high, np.median(values[-3:])])
