"""One run's figure: its curve, and maps of its policy over two observations."""

import io

import numpy as np
from matplotlib.figure import Figure, SubFigure

from keras_pg.policy.actions import OPEN_BOUND
from keras_pg.policy.heads import gaussian_of
from keras_pg.policy.inference import Policy
from keras_pg.runs.folder import Run
from keras_pg.runs.plots.curves import draw_curves, require_logged

RESOLUTION = 200


class ShownFigure(Figure):
    """A notebook shows it, though pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def can_map(policy: Policy) -> bool:
    shown = policy.observations
    by_itself = not (policy.blueprint.memory_size or shown.mask or shown.pictures)
    return by_itself and shown.width == shown.reals == 2 and shown.origin is None


def run_figure(run: Run, tag: str) -> Figure:
    require_logged([run], tag)
    mapped = run.saved_model.is_dir() and can_map(run.policy())
    figure = ShownFigure(figsize=(12, 7) if mapped else (6.4, 4), layout="constrained")
    parts = figure.subfigures(1 + mapped, 1, squeeze=False)[:, 0]
    settings = run.settings()
    draw_curves(axes := parts[0].add_subplot(), {settings["algo"].rpartition(":")[2]: [run]}, tag)
    axes.set_title(settings.get("env", "").rpartition(":")[2], parse_math=False)
    if mapped:
        _draw_maps(parts[1], run.policy())
    return figure


def _draw_maps(figure: SubFigure, policy: Policy) -> None:
    """The first action dimension's mean and std, and V(s), over two real observations."""
    first, second = _axes_of(policy)
    rows = np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2).astype(np.float32)
    network, inputs = policy.network, {"numbers": rows}
    distribution, _ = network.distribution(network.features(inputs))
    if gaussian := gaussian_of(distribution):
        std = np.broadcast_to(np.exp(gaussian.log_std), gaussian.mean.shape)
        maps = {"mean (bounds are ±1)": gaussian.mean[:, 0], "std": std[:, 0]}
    else:
        maps = {"most likely action (index)": distribution.sample(np, None)[:, 0]}
    if policy.has_value:
        maps["V(s)"] = network.state_value(inputs)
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
