"""The figure of a comparison."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from keras_pg.errors import writing_to
from keras_pg.experiments.results import Result
from keras_pg.runs.folder import Run
from keras_pg.runs.plots.curves import colour, draw_curves


def save_figure(figure: Figure, file: Path, flag: str) -> None:
    with writing_to(file, flag):
        figure.savefig(file)


def comparison_figure(results: Sequence[Result], groups: Mapping[str, Sequence[Run]]) -> Figure:
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    curves, scores = figure.subplots(1, 2, width_ratios=(3, 2))
    draw_curves(curves, groups, "episode/return")
    for row, result in enumerate(results):
        # Fanned out below the interval, so that seeds with one score can be counted.
        fan = row + np.linspace(0.1, 0.35, len(result.returns))
        scores.plot(result.returns, fan, "o", color=colour(row), markersize=5, alpha=0.8)
        if result.iqm is not None:
            scores.plot(result.iqm, row, "kD", markersize=4)
        if result.iqm_low is not None and result.iqm_high is not None:
            scores.plot([result.iqm_low, result.iqm_high], [row, row], "k|-")
    labels = [r.variant + (f" ({r.failed} failed)" if r.failed else "") for r in results]
    scores.set_yticks(range(len(results)), labels, parse_math=False)
    scores.set(xlabel="exported policy's return: seeds, IQM and 95% interval")
    scores.set(ylim=(len(results) - 0.3, -0.5))
    scores.grid(alpha=0.3)
    return figure
