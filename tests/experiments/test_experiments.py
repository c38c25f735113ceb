import csv
import os
import signal
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import BRIEF, ENVIRONMENTS, flags, plan_of, start_command, wait_for

from keras_pg.errors import UsageError
from keras_pg.experiments.results import Outcome, summarise
from keras_pg.experiments.search_space import Range, read_space
from keras_pg.experiments.study import open_study, optuna
from keras_pg.experiments.tune import prune
from keras_pg.runs.metrics import read_rows

SIGNAL = BRIEF | {"env": f"{ENVIRONMENTS}:Signal", "learning_rate": 0.05, "solved_at": 0.9}


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_statistics_worked_by_hand():
    scores = [0, 10, 20, 1000]
    solved = [
        Outcome("a", i, s, solved=s >= 20, steps_to_solve=s if s >= 20 else None)
        for i, s in enumerate(scores)
    ]
    failed = [
        Outcome("b", 0, 8, solved=True),
        Outcome("b", 1, error="crash"),
        Outcome("c", 0, error="crash"),
    ]
    a, b, c = summarise(solved + failed)
    assert (a.iqm, a.solved_share, a.steps_to_solve) == (15, 0.5, 510)
    assert (a.iqm_low, a.iqm_high) == pytest.approx((15 - 787.8, 15 + 787.8), rel=1e-3)
    assert (b.runs, b.failed, b.iqm, b.solved_share) == (2, 1, 4, 0.5)
    assert (c.failed, c.iqm, c.solved_share) == (1, None, 0)


def test_an_interrupted_comparison_skips_resumes_and_finishes(cli):
    arguments = (
        "compare",
        *flags(SIGNAL | {"steps": 6000}),
        "--algos",
        "a2c",
        "ppo",
        "--seeds",
        2,
        "--run-dir",
        "out",
    )
    process = start_command(*arguments, "--jobs", 1)
    wait_for(lambda: read_rows(Path("out/ppo/seed-0/metrics.csv")))
    os.killpg(process.pid, signal.SIGINT)
    process.communicate()
    assert process.returncode == 130
    finished = Path("out/a2c/seed-0/summary.json").read_bytes()
    begun = read_rows(Path("out/ppo/seed-0/metrics.csv"))

    status, output, _ = cli(*arguments, "--jobs", 1)
    assert status == 0
    assert "1 finished, 3 to go" in output
    assert Path("out/a2c/seed-0/summary.json").read_bytes() == finished
    assert read_rows(Path("out/ppo/seed-0/metrics.csv"))[: len(begun)] == begun
    found = [(row["variant"], row["iqm"], row["solved_share"]) for row in table("out/results.csv")]
    assert found == [("a2c", "1.0", "1.0"), ("ppo", "1.0", "1.0")]
    assert Path("out/results.png").read_bytes().startswith(b"\x89PNG")
    assert "--gamma 0.5 conflicts" in cli(*arguments, "--gamma", 0.5)[2]
    assert cli("plot", "out", "--output", "curves.svg")[0] == 0
    assert "ppo (2 seeds)" in Path("curves.svg").read_text()


def test_a_crashed_run_is_counted_and_takes_no_other_down(cli):
    Path("=1+$x^$.toml").write_text('env_kwargs = {fault = "dies", after = 400}')
    Path("sound.toml").write_text('env_kwargs = {fault = "dies", after = 100000}')
    settings = flags(
        BRIEF | {"env": f"{ENVIRONMENTS}:Faulty", "seeds": 1, "run_dir": "out", "steps": 2000}
    )
    status, output, _ = cli("compare", *settings, "--config", "=1+$x^$.toml", "sound.toml")
    assert status == 1
    assert "seed 0: failed" in output
    found = [(row["variant"], row["failed"]) for row in table("out/results.csv")]
    assert found == [("'=1+$x^$", "1"), ("sound", "0")]


# The default rate moves the action a hair from 0 in so short a run, and a high one to its bound.
RARE = """
from environments import Counter

class Rare(Counter):
    def step(self, action):
        return self.buffer, float(action[0] > 0.01), True, False, {}
"""


def test_tune_finds_what_helps_keeps_flags_fixed_and_resumes(cli):
    Path("space.toml").write_text("learning_rate = [0.05]\ngamma = [0.1]\nhidden_sizes = [[6]]")
    Path("rare.py").write_text(RARE)
    settings = {n: v for n, v in SIGNAL.items() if n not in ("learning_rate", "hidden_sizes")}
    settings |= {"env": "rare.py:Rare", "final_entropy_bonus": 0.003, "critic_hidden_sizes": 5}
    arguments = (
        "tune",
        *flags(settings),
        "--gamma",
        0.7,
        "--space",
        "space.toml",
        "--run-dir",
        "out",
    )
    arguments += "--confirm-seeds", 1, "--trials", 1, "--jobs", 1
    assert cli(*arguments)[0] == 0
    best = tomllib.loads(Path("out/best.toml").read_text())
    scores = {row["variant"]: float(row["iqm"]) for row in table("out/confirm/results.csv")}
    assert scores["trial-0"] == 1 > scores["defaults"]
    config = plan_of(**best).config
    assert (config.learning_rate, config.gamma) == (0.05, 0.7)
    assert (config.final_entropy_bonus, config.critic_hidden_sizes) == (0.003, (5,))
    trial = tomllib.loads(Path("out/trials/0000/config.toml").read_text())
    assert (trial["learning_rate"], trial["gamma"], trial["seed"]) == (0.05, 0.7, 100)
    assert "1 finished" in cli(*arguments)[1]
    assert len(open_study(Path("out")).trials) == 1
    assert "Repeat its command" in cli(*arguments, "--steps", 512)[2]


def test_a_lagging_trial_is_pruned():
    study, trainer = (
        open_study(Path()),
        SimpleNamespace(steps=50, config=SimpleNamespace(eval_every=10)),
    )
    for _ in range(4):
        prune(trial := study.ask(), trainer, {"evaluation/return": 1.0})
        study.tell(trial, 1.0)
    prune(study.ask(), trainer, {"evaluation/return": 2.0})
    with pytest.raises(optuna.TrialPruned):
        prune(study.ask(), trainer, {"evaluation/return": 0.0})


def test_a_space_file_takes_its_types_from_the_settings():
    Path("s.toml").write_text(
        "gamma = {low = 0, high = 1}\nnum_envs = {low = 1, high = 1e2}\n"
        "hidden_sizes = [[4], [8, 8]]"
    )
    space = read_space(Path("s.toml"))
    assert (type(space["gamma"].low), type(space["num_envs"].high)) == (float, int)
    assert (space["num_envs"], space["hidden_sizes"]) == (Range(low=1, high=100), [(4,), (8, 8)])


@pytest.mark.parametrize(
    "line",
    [
        "gama = [1]",
        "gamma = [2]",
        "gamma = []",
        "seed = [1]",
        "gamma = {low = 0.9}",
        "gamma = {low = 1, high = 0}",
    ],
)
def test_a_wrong_space_names_its_key(line):
    Path("s.toml").write_text(line)
    with pytest.raises(UsageError, match=f"{line.split()[0]} in s.toml"):
        read_space(Path("s.toml"))
