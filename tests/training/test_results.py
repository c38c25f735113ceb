"""What a finished run says, and what it must not."""

import gc
import multiprocessing
import os
import shlex
import sys
from pathlib import Path

import pytest
from awkward import Logger, Revised, Turnstile
from environments import Counter, Signal
from helpers import BRIEF, collect, plan_of, play

import keras_pg
from keras_pg.backend import tf
from keras_pg.traced import Traced
from keras_pg.training import memory
from keras_pg.training.plan import make_plan

QUICK = BRIEF | {"learning_rate": 0.05, "steps": 1280, "eval_episodes": 20}


class Fickle(Signal):
    """After 200 steps, a training copy pays for the wrong action."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(1 - action if self.steps > 100 else action)


def test_a_collapse_is_told_with_the_exported_policys_step(capsys):
    summary = keras_pg.train(
        Fickle, **QUICK | {"steps": 6400, "entropy_bonus": 0.5}, solved_at=0.9
    ).summary
    assert (summary["return_mean"], summary["last_return"]) == (1, 0)
    output = capsys.readouterr().out
    assert f"from step {summary['policy_step']:,}. The last one scored 0, which is not" in output
    assert "evaluation 0 " in output.partition("step 6,400")[2].splitlines()[0]


def test_a_resume_scores_the_old_policy_again_after_an_edit(monkeypatch):
    run = keras_pg.train(Revised, **QUICK | {"steps": 320})
    assert run.summary["return_mean"] == 1
    monkeypatch.setenv("REVISED", "1")
    assert keras_pg.train(Revised, resume=run.path, steps=4000).summary["return_mean"] == 0.5


def test_an_edited_file_is_what_both_workers_and_evaluation_play(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = "from environments import Signal\nclass Flat(Signal):\n    def step(self, action):\n"
    code += "        return self.observe(), {}, True, False, dict()"
    for reward in (1, 2):
        Path("edited_plant.py").write_text(code.format(reward))
        plan = plan_of("edited_plant.py:Flat", workers=reward - 1)
        assert (
            collect(plan)[0].rollout.rewards.mean()
            == play(plan, 2).score()["return_mean"]
            == reward
        )


def test_a_policy_that_must_be_random_gets_its_sampled_score(capsys):
    summary = keras_pg.train(Turnstile, **BRIEF | {"eval_episodes": 100}).summary
    assert (summary["return_mean"], summary["back_test"]) == (-30, True)
    assert summary["sampled_return_mean"] == pytest.approx(-3, abs=0.5)
    assert "policy.sample(observation, seed)" in capsys.readouterr().out


def test_inputs_that_never_vary_or_only_grow_are_named(capsys):
    summary = keras_pg.train(Logger, **BRIEF).summary
    assert summary["constant_inputs"] == ["observation entry 1"]
    assert summary["growing_inputs"] == ["observation entry 2"]
    assert "only ever grew" in capsys.readouterr().out


def test_it_says_how_far_training_got_if_no_episode_ended(capsys):
    keras_pg.train(Counter, env_kwargs={"length": 500}, **BRIEF)
    assert "No training episode ended: each copy got to step 64" in capsys.readouterr().out


def test_a_policy_that_learned_nothing_is_not_exported():
    slow = {"env_kwargs": {"delay": 0.01}, "algo": "reinforce", "max_seconds": 0.2}
    with pytest.raises(keras_pg.TrainingError, match="nothing was learned or exported"):
        keras_pg.train(Counter, **BRIEF | slow, run_dir="run")
    assert not Path("run/saved_model").exists()


def test_printed_commands_work_and_the_host_is_left_alone(cli):
    def host():
        return dict(os.environ), gc.get_freeze_count(), tf.config.get_visible_devices()

    tf.constant(0)
    gc.unfreeze()  # the command line, in earlier tests, may own this process
    before, run = host(), keras_pg.train(Revised, **BRIEF, threads=7)
    assert host() == before
    assert run.settings()["threads"] != 7, "TensorFlow has started, and keeps its threads"
    traces = len(Traced.shared)
    status, _, error = cli(*shlex.split(run.resume_command)[1:], "--steps", 1280)
    assert (error, status, run.settings()["eval_every"]) == ("", 0, 128)
    assert len(Traced.shared) == traces, "XLA never frees what it compiles"


def test_a_pools_worker_collects_by_itself(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert make_plan({"env": Signal}).config.workers == 0


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_containers_memory_limit_counts(line, file):
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{file}": "5000\n"}.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    assert memory.available(Path()) == 5000
