"""Runs as each released format wrote them. The fixtures must never be regenerated."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, assert_same_arrays, contents, latest

import keras_pg
from keras_pg.backend import tf
from keras_pg.runs.files import read_archive
from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import curve, read_rows
from keras_pg.settings import layering
from keras_pg.training.api import prepare

FIXTURES = ROOT / "tests" / "fixtures"
FORMATS = "format-1", "format-2", "format-3", "format-4"
ACTIONS = {
    f"{format}/{name}": seen
    for format in FORMATS
    for name, seen in json.loads((FIXTURES / format / "actions.json").read_text()).items()
}
KINDS = "continuous", "discrete", "dict-space", "q-critic", "picture"
FINISHED = [f"{format}/{kind}" for format in FORMATS for kind in KINDS]
FINISHED += [f"{format}/memory" for format in FORMATS[1:]]
OTHERS = "interrupted", "compared/a3c/seed-0", "compared/reinforce/seed-0"
SMALL = "--num-envs 4 --rollout-steps 16 --hidden-sizes 4 3 --eval-episodes 3 --no-video"
SMALL += " --selection-episodes 3 --workers 0 --learning-rate 0.01"


def copy_of(name):
    return Path(shutil.copytree(FIXTURES / name, "run"))


def numbers(value):
    return np.concatenate([np.ravel(part) for part in tf.nest.flatten(value)])


@pytest.mark.parametrize("name", ACTIONS)
def test_each_policy_gives_its_actions(name):
    policy = keras_pg.load(FIXTURES / name)
    state, mask = policy.initial_state(), np.arange(6) if policy.observations.takes_mask else None
    for seen in ACTIONS[name]:
        observation = seen["observation"]
        found = {
            "action": policy.step(observation, state, mask)[0],
            "drawn": policy.sample_step(observation, state, 7, mask)[0],
        }
        for kind, action in found.items():
            np.testing.assert_allclose(numbers(action), numbers(seen[kind]), atol=1e-6, rtol=1e-6)
        assert seen["value"] == (
            pytest.approx(policy.value(observation, mask)) if policy.has_value else None
        )


@pytest.mark.parametrize("name", [*FINISHED, "format-1/first-release"])
def test_each_run_evaluates_to_its_score(name, cli):
    result = json.loads(cli("evaluate", FIXTURES / name, "--json")[1])
    recorded = Run(FIXTURES / name).summary["return_mean"]
    assert result["return_mean"] == pytest.approx(recorded, rel=1e-3)


@pytest.mark.parametrize("name", [*FINISHED, *(f"{f}/{name}" for f in FORMATS for name in OTHERS)])
def test_each_run_resumes_with_its_state_and_settings(name, monkeypatch):
    monkeypatch.setattr(layering, "presets_of", lambda _: {"ppo": {"memory": "gru", "gamma": 0.1}})
    run = copy_of(name)
    arrays, facts = read_archive(max((run / "checkpoints").iterdir()))
    launch = prepare({}, None, run)
    launch.lock.release()
    with keras_pg.Trainer(launch.plan) as trainer:
        trainer.restore(launch.checkpoint.state)
        stored = {n.removeprefix("state/"): a for n, a in arrays.items() if n.startswith("state/")}
        now = trainer.state()
        now["schedule"] = now["schedule"][: len(stored["schedule"])]
        assert_same_arrays({name: now[name] for name in stored}, stored)
        trainer.config = trainer.config.model_copy(update={"threads": facts["settings"]["threads"]})
        facts["settings"].pop("solved_at", None)
        assert trainer.config.portable().items() >= facts["settings"].items()
        if name.startswith(FORMATS[:2]):
            assert (trainer.config.normalise_layers, trainer.config.reward_wait) == (False, 0)
        if name.startswith("format-1"):
            encoding = trainer.task.observations
            assert (encoding.mask, encoding.pictures) == (None, {})


@pytest.mark.parametrize("format", FORMATS)
def test_the_next_update_is_the_one_that_its_release_would_have_made(format):
    """Adam's moments are one vector, so only a step shows that they meet the right weights."""
    launch = prepare({}, None, copy_of(f"{format}/interrupted"))
    launch.lock.release()
    with keras_pg.Trainer(launch.plan) as trainer:
        trainer.restore(launch.checkpoint.state)
        trainer.iterate()
    for name, expected in np.load(FIXTURES / format / "interrupted-next.npz").items():
        np.testing.assert_allclose(trainer.state()[name], expected, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    "file", [*(f"{f}/interrupted/config.toml" for f in FORMATS[:2]), "format-2/tuned/best.toml"]
)
def test_a_whole_file_of_settings_keeps_its_meaning(file):
    launch = prepare({}, FIXTURES / file, None)
    launch.lock.release()
    config = launch.plan.config
    assert (config.optimizer, config.normalise_layers, config.reward_wait) == ("adam", False, 0)


def test_the_first_release_is_extended_whole(cli):
    before = latest(run := copy_of("format-1/first-release"))
    assert cli("train", "--resume", run, "--steps", 2 * before.steps)[0] == 0
    after = latest(run)
    assert after.steps == 2 * before.steps
    assert after.settings["final_entropy_bonus"] == before.settings["entropy_bonus"] == 0.02
    steps, scores = curve(read_rows(run / "metrics.csv"), "evaluation/return")
    assert steps[0] < before.steps < steps[-1]
    assert after.best.score == pytest.approx(max(scores), rel=1e-4)
    assert_same_arrays(keras_pg.load(run).weights, after.best.policy.weights)


@pytest.mark.parametrize(
    ("name", "command", "runs"),
    [
        ("compared", "compare --env CartPole-v1 --algos reinforce a3c --seeds 1", "."),
        ("tuned", "tune --env environments:Signal --trials 1 --confirm-seeds 1", "confirm"),
    ],
)
@pytest.mark.parametrize("format", FORMATS)
def test_an_experiment_is_taken_up_as_it_stands(format, name, command, runs, cli):
    def scores():
        rows = csv.DictReader((folder / runs / "results.csv").read_text().splitlines())
        return [(row["variant"], row["iqm"]) for row in rows]

    folder = copy_of(f"{format}/{name}")
    before, trained = scores(), contents(next((folder / runs).glob("*/seed-*")))
    status, output, error = cli(*f"{command} {SMALL} --steps 256 --run-dir run".split())
    assert (status, error, scores()) == (0, "", before)
    assert "2 finished, 0 to go" in output
    assert contents(folder).items() >= trained.items()
