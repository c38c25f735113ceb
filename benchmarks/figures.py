"""Draws the docs' learning curves and the trained car from the benchmarks' runs."""

from contextlib import closing
from pathlib import Path

from scores import CAR, runs_of

from keras_pg.runs.plots.curves import curves_figure
from keras_pg.runs.video import Studio
from keras_pg.training.reopening import reopen_policy

IMAGES = Path(__file__).parent.parent / "docs" / "images"

if __name__ == "__main__":
    runs = runs_of("mountain-car")["default"]
    headline = curves_figure({CAR: {"reinforce-baseline": runs}}, "episode/return")
    headline.savefig(IMAGES / "learning-curve.png")

    policy, task, _ = reopen_policy(runs[0].path, {}, None)
    with closing(Studio(policy, task, seed=0)) as studio:
        (IMAGES / "car.gif").write_bytes(studio.clip(runs[0].summary["length_mean"]))

    panels = {CAR: runs_of("family-car"), "CartPole-v1": runs_of("family-cart-pole")}
    family = curves_figure(panels, "episode/return")
    family.savefig(IMAGES / "algorithms.png")

    modes = curves_figure({CAR: runs_of("std-modes")}, "episode/return")
    modes.axes[0].set_ylim(80, 100)
    modes.savefig(IMAGES / "std-modes.png")
