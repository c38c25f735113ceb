"""What experiments say about their runs, and what they survive."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BRIEF, ROOT, flags, plan_of
from matplotlib.figure import Figure

from keras_pg.errors import UsageError
from keras_pg.experiments import study as studies
from keras_pg.experiments.compare import on_one_grid
from keras_pg.experiments.jobs import _as_begun, plan_variant
from keras_pg.experiments.results import Outcome, summarise, table
from keras_pg.experiments.runners import open_runner
from keras_pg.experiments.statistics import interquartile_interval
from keras_pg.runs import metrics
from keras_pg.runs.folder import Run
from keras_pg.runs.plots.curves import draw_curves, group_by_settings
from keras_pg.training.display import PlainConsole


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_a_95_percent_interval_covers_that_often(seeds):
    samples = np.random.default_rng(0).standard_normal((600, seeds))
    covered = [low < 0 < high for low, high in map(interquartile_interval, samples)]
    assert 0.925 < np.mean(covered) < 0.985


def test_the_table_shows_the_budget_the_cut_episodes_and_a_collapse(capsys):
    facts = {"steps": 9000, "step_budget": 9000, "cut_episodes": 7}
    outcomes = [
        Outcome("a", 0, 99, policy_step=9000, last_return=99, **facts),
        Outcome("a", 1, 98, policy_step=1234, last_return=-5, **facts),
    ]
    PlainConsole().print(table(summarise(outcomes)))
    assert {"1,234", "-5.00", "9,000", "14"} <= set(capsys.readouterr().out.split())


def test_variants_with_different_budgets_are_evaluated_at_the_same_steps():
    plans = {str(steps): plan_of("CartPole-v1", steps=steps) for steps in (10_000, 100_000)}
    assert {plan.config.eval_every for plan in on_one_grid(plans, []).values()} == {1000}


def test_every_seed_is_drawn_and_one_wild_value_does_not_set_the_axis():
    runs = [Run(Path(name)) for name in "abc"]
    for run, level in zip(runs, (99, 0, 0), strict=True):
        run.path.mkdir()
        for step in range(1, 30):
            metrics.append(run.metrics_file, step, {"episode/return": -1e6 if step == 3 else level})
    draw_curves(axes := Figure().add_subplot(), {"ppo": runs}, "episode/return")
    assert [line.get_ydata()[-1] for line in axes.lines] == [99, 0, 0, 0]
    assert -50 < axes.get_ylim()[0] < 0


def test_runs_of_different_functions_are_not_seeds_of_one():
    runs = [Run(Path(shutil.copytree(ROOT / "tests/fixtures/format-1/q-critic", n))) for n in "ab"]
    assert [len(group) for group in group_by_settings(runs)["CartPole-v1"].values()] == [2]
    for run in runs:
        run.config_file.write_text(run.config_file.read_text().replace('env = "CartPole-v1"', ""))
    assert [len(group) for group in group_by_settings(runs)["CartPole-v1"].values()] == [1, 1]


def test_a_study_survives_a_torn_line_and_closes_interrupted_trials(monkeypatch):
    monkeypatch.delattr(os, "symlink")
    study = studies.open_study(Path())
    study.tell(study.ask(), 1.0)
    study.ask()
    with Path("study.log").open("a") as file:
        file.write('{"op_code":6,"wor')
    studies.close_abandoned_trials(study := studies.open_study(Path()))
    study.tell(study.ask(), 2.0)
    states = [trial.state.name for trial in studies.open_study(Path()).trials]
    assert (states, studies.finished_trials(study)) == (["COMPLETE", "FAIL", "COMPLETE"], 2)


def test_jobs_are_limited_by_memory():
    with open_runner(Path(), None, None, most=1) as runner:
        assert runner.slots == 1
    with pytest.raises(UsageError, match="--jobs 1"):
        open_runner(Path(), 2, None, most=1)


def test_a_comparison_grows_as_it_began_but_not_across_an_edit_or_a_dropped_flag(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file = Path("compared_plant.py")
    file.write_text("from environments import Signal\nclass Plant(Signal):\n    rate = 1\n")
    settings = BRIEF | {"env": f"{file}:Plant", "seeds": 1, "run_dir": "out", "jobs": 1}
    assert cli("compare", *flags(settings), "--gamma", 0.5)[0] == 0
    assert "--gamma 0.993 conflicts" in cli("compare", *flags(settings))[2]
    first = plan_variant(given := BRIEF | {"env": settings["env"], "gamma": 0.5})
    longer = _as_begun(given | {"steps": 10**6}, Path("out/ppo"))
    assert plan_variant(longer).config.learning_rate == first.config.learning_rate == 8.9e-4
    file.write_text(file.read_text().replace("1", "2"))
    assert "has been edited" in cli("compare", *flags(settings), "--gamma", 0.5)[2]
