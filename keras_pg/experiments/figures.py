"""The figure of a comparison, and maps of a policy over its state space."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure, SubFigure

from keras_pg.errors import writing_to
from keras_pg.experiments.curves import colour, draw_curves, require_logged
from keras_pg.experiments.results import Result
from keras_pg.policy.actions import OPEN_BOUND
from keras_pg.policy.heads import gaussian_of
from keras_pg.policy.inference import Policy
from keras_pg.runs.folder import Run

RESOLUTION = 200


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


def can_map(policy: Policy) -> bool:
    shown = policy.observations
    by_itself = not (policy.blueprint.memory_size or shown.mask or shown.pictures)
    return by_itself and shown.width == shown.reals == 2 and shown.origin is None


def run_figure(run: Run, tag: str) -> Figure:
    require_logged([run], tag)
    figure = Figure(figsize=(12, 7), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    draw_curves(top.add_subplot(), {run.settings()["algo"]: [run]}, tag)
    _draw_maps(bottom, run.policy())
    return figure


def _draw_maps(figure: SubFigure, policy: Policy) -> None:
    """The first action dimension's mean and std, and V(s), over two real observations."""
    first, second = _axes_of(policy)
    rows = np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2).astype(np.float32)
    network = policy.network
    features = network.features({"numbers": rows})
    distribution, _ = network.distribution(features)
    if gaussian := gaussian_of(distribution):
        std = np.broadcast_to(np.exp(gaussian.log_std), gaussian.mean.shape)
        maps = {"mean (bounds are ±1)": gaussian.mean[:, 0], "std": std[:, 0]}
    else:
        maps = {"most likely action (index)": distribution.sample(np, None)[:, 0]}
    if policy.has_value:
        maps["V(s)"] = network.value("v", network.remembered("v", features)[0])
    panels = figure.subplots(1, len(maps), squeeze=False)[0]
    for axes, (title, values) in zip(panels, maps.items(), strict=True):
        figure.colorbar(
            axes.pcolormesh(first, second, values.reshape(RESOLUTION, RESOLUTION), rasterized=True)
        )
        axes.set(title=title, xlabel="observation 0", ylabel="observation 1")


def _axes_of(policy: Policy) -> np.ndarray:
    """Between the space's bounds; where it has none, three deviations around what was seen."""
    leaves = [leaf for _, leaf in policy.observations.parts]
    low, high = (np.concatenate([getattr(x, end) for x in leaves]) for end in ("low", "high"))
    centre = policy.weights.get("normaliser/shift", np.zeros(2))
    scale = policy.weights.get("normaliser/scale", np.ones(2))
    reach = 3 / np.where(scale > 0, scale, 1)
    low = np.where(low > -OPEN_BOUND, low, centre - reach)
    high = np.where(high < OPEN_BOUND, high, centre + reach)
    return np.linspace(low, high, RESOLUTION, axis=1)
