"""Working on a policy: callbacks, a loop of one's own, fine-tuning and logged quantities."""

import json
from pathlib import Path

import numpy as np
import pytest
from environments import Cockpit, Counter, Signal
from helpers import BRIEF, ROOT, assert_same_arrays, contents, flags, latest, plan_of

import keras_pg
from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import curve, read_rows

QUICK = BRIEF | {"learning_rate": 0.05, "steps": 1280, "eval_episodes": 20}


class Plant(Signal):
    def raise_prize(self, by):
        self.prize += by
        return self.prize

    def step(self, action):
        observation, *outcome, _ = super().step(action)
        return observation, *outcome, {"=heat": 2 * self.prize, "mode": "eco"}


def tag_of(run, tag):
    return curve(read_rows(run.metrics_file), tag)[1]


def test_a_curriculum_reaches_the_workers_and_outlives_a_resume():
    def harder(trainer, metrics):
        metrics["curriculum/level"] = trainer.iterations
        assert trainer.call("raise_prize", 1) == [1 + trainer.iterations] * 4
        if trainer.iterations == 2:
            trainer.stop()

    run = keras_pg.train(Plant, **BRIEF | {"workers": 2}, callback=[harder], log_info="=heat")
    assert (run.summary["steps"], tag_of(run, "curriculum/level")) == (128, [1, 2])
    with pytest.raises(keras_pg.UsageError, match="Python object <harder>"):
        keras_pg.train(resume=run)
    keras_pg.train(resume=run, callback=[], workers=0)
    assert tag_of(run, "info/=heat/mean") == [2, 4, 6, 6]
    assert run.summary["info"] == {"=heat": {"mean": 2, "sum": 2, "last": 2}}


def test_a_callbacks_exception_saves_the_run_first():
    with pytest.raises(ZeroDivisionError):
        keras_pg.train(Signal, **BRIEF, callback=lambda t, _: 1 / (128 - t.steps), run_dir="run")
    assert latest("run").steps == 128
    assert keras_pg.load("run").weights["policy_logits/kernel"].any()


def test_a_callback_that_is_a_class_is_made_once():
    made = []

    class Listener:
        def __init__(self):
            made.append(self)

        def __call__(self, trainer, metrics):
            trainer.stop()

    run = keras_pg.train(Signal, **BRIEF, callback=Listener)
    assert (len(made), run.summary["steps"]) == (1, 64)


def test_a_twin_refuses_a_call_that_could_do_nothing():
    with pytest.raises(keras_pg.UsageError, match="--backend gymnasium"):
        keras_pg.Trainer(plan_of("CartPole-v1")).call("close")


def test_a_run_ends_at_the_first_evaluation_that_reaches_its_goal(cli):
    status, output, _ = cli(
        "train", "--env", "environments:Signal", *flags(QUICK), "--stop-at", 1, "--run-dir", "run"
    )
    scores = tag_of(Run(Path("run")), "evaluation/return")
    assert (status, scores.index(1), latest("run").steps < 1280) == (0, len(scores) - 1, True)
    assert "reached --stop-at 1" in output


def test_logged_keys_that_cannot_be_logged_are_named(capsys):
    keras_pg.train(Plant, **BRIEF, log_info=["heat"])
    assert capsys.readouterr().out.count("These did: =heat, mode. Did you mean =heat?") == 2
    with pytest.raises(keras_pg.UsageError, match=r"info\['mode'\] is 'eco'"):
        plan_of(Plant, log_info="mode")


def test_a_loop_of_ones_own_saves_a_run_that_every_command_takes(cli):
    with keras_pg.Trainer(keras_pg.Config(env="environments:Signal", **BRIEF)) as trainer:
        for _ in range(2):
            metrics = trainer.iterate()
            metrics["mine"] = trainer.steps
            run = trainer.save("mine")
    assert (run.summary["steps"], tag_of(run, "mine")) == (128, [64, 128])
    assert_same_arrays(keras_pg.load(run).weights, trainer.policy().weights)
    assert keras_pg.evaluate(run) == json.loads(cli("evaluate", "mine", "--json")[1])
    assert keras_pg.evaluate(run, 30, env=lambda: Signal(-7))["return_min"] == -7
    assert cli("plot", "mine")[0] == cli("train", "--resume", "mine")[0] == 0
    assert latest("mine").steps == 256
    assert "<td>256</td>" in run._repr_html_()


def test_the_model_is_the_live_policy(capsys):
    with keras_pg.Trainer(plan_of(Cockpit, std="parameter", eager=True)) as trainer:
        trainer.model.summary()
        trainer.iterate()
    assert "policy_mean" in capsys.readouterr().out
    assert {id(v) for v in trainer.model.trainable_weights} == set(
        map(id, trainer.agent.trainable("policy"))
    )
    seen = {"z lamp": np.array([5]), "a/b": (np.ones((1, 2, 2)),)}
    assert trainer.model(seen)["lever"][0].numpy() == pytest.approx(
        trainer.policy()(seen)["lever"][0]
    )


@pytest.mark.parametrize(
    "changes", [{"env_kwargs": {"prize": 1.0}}, {"algo": "q-actor-critic"}], ids=str
)
def test_fine_tuning_begins_where_the_source_stood_and_leaves_it_alone(changes):
    source = keras_pg.train("environments:Signal", **QUICK)
    before = contents(source.path)
    run = keras_pg.train(start_from=source, **BRIEF | {"eval_episodes": 20} | changes)
    assert read_rows(run.metrics_file)[0]["step"] == 0
    assert tag_of(run, "evaluation/return") == [1] * 5
    assert min(tag_of(run, "episode/return")) > 0.9
    assert (run.summary["started_from"], contents(source.path)) == (str(source.path), before)


@pytest.mark.parametrize("name", ["continuous", "discrete", "picture"])
def test_a_released_run_is_taken_over_with_its_actions_and_normalisation(name):
    source = ROOT / "tests/fixtures/format-1" / name
    with keras_pg.Trainer(keras_pg.Config(start_from=source, eager=True)) as trainer:
        old = keras_pg.load(source).weights
        for key, value in trainer.policy().weights.items():
            np.testing.assert_allclose(value, old[key], rtol=1e-6, err_msg=key)
        trainer.iterate()
    for key in {"normaliser/shift", "normaliser/scale"} & old.keys():
        np.testing.assert_allclose(trainer.policy().weights[key], old[key], rtol=0.02, atol=1e-4)


class Touchy(Counter):
    def step(self, action):
        shown, *rest = super().step(action)
        return shown * (self.np_random.random() < 0.1), *rest


def test_an_input_that_is_mostly_zero_keeps_its_scale_in_a_fine_tuning():
    source = keras_pg.train(Touchy, **BRIEF)
    with keras_pg.Trainer(keras_pg.Config(env=Touchy, start_from=source)) as trainer:
        trainer.iterate()
    scales = (p.weights["normaliser/scale"] for p in (trainer.policy(), keras_pg.load(source)))
    np.testing.assert_allclose(*scales, rtol=0.02)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": Counter}, "another observation space"),
        ({"hidden_sizes": [9]}, "change the networks"),
    ],
)
def test_a_source_that_does_not_fit_is_refused(changes, message):
    with pytest.raises(keras_pg.UsageError, match=message):
        keras_pg.train(start_from=ROOT / "tests/fixtures/format-1/q-critic", **changes)


class Noise(Signal):
    def step(self, action):
        return self.observe(), self.np_random.normal(), True, False, {}


class Still(Counter):
    def step(self, action):
        return self.buffer, 1 - abs(float(action[0])), True, False, {}


@pytest.mark.parametrize(
    ("env", "settings", "advice"),
    [
        (Signal, {"env_kwargs": {"prize": 0}}, "reward was never found"),
        (Noise, {}, "critic explains almost nothing"),
        (
            Signal,
            {"learning_rate": 3e-3, "learning_rate_decay": 0, "steps": 6400},
            "still climbing",
        ),
        (
            Still,
            {"learning_rate": 0.3, "steps": 6400, "noise_correlation": 0, "entropy_bonus": 0},
            "std collapsed",
        ),
    ],
)
def test_an_unsolved_run_says_what_its_curves_suggest(env, settings, advice, capsys):
    keras_pg.train(env, **BRIEF | {"steps": 1920} | settings, solved_at=5)
    [line] = [line for line in capsys.readouterr().out.splitlines() if advice in line]
    assert " --" in line
