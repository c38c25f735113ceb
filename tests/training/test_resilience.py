"""Failures that must cost nothing, and runs that must open later."""

import errno
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from environments import Counter, CrashingRenderer, Faulty, Ladder, Signal, Tracked
from helpers import BRIEF, ENVIRONMENTS, ROOT, assert_same_arrays, contents, flags, latest

import keras_pg
from keras_pg.backend import tf
from keras_pg.runs import files
from keras_pg.runs.folder import NUMPY_POLICY, new_folder
from keras_pg.runs.metrics import read_rows
from keras_pg.runs.video import Studio
from keras_pg.settings.schedule import Schedule
from keras_pg.training.api import execute, prepare
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Patience


@pytest.fixture
def run():
    """A finished run in format 1, as the first release wrote it. It must never be regenerated."""
    return Path(shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "first-release", "run"))


def test_a_newer_format_is_refused(run, cli, monkeypatch):
    monkeypatch.setattr(files, "FORMAT_VERSION", 0)
    for _ in ("finished", "unfinished"):
        for arguments in (["evaluate", run], ["train", "--resume", run]):
            status, _, error = cli(*arguments)
            assert status == 2
            assert "Upgrade keras-pg" in error
        (run / "summary.json").unlink(missing_ok=True)


@pytest.mark.parametrize(
    "change", ["--gamma 0.5", "--hidden-sizes 3", "--env CartPole-v1", "--steps 64"]
)
def test_a_conflicting_setting_is_refused_and_changes_nothing(run, cli, change):
    before = contents(run)
    status, _, error = cli("train", "--resume", run, *change.split())
    assert status == 2
    assert change.split()[0] in error
    assert contents(run).items() >= before.items()


def test_a_run_without_its_checkpoints_is_not_erased(run, cli):
    shutil.rmtree(run / "checkpoints")
    before = contents(run)
    assert "holds no checkpoint" in cli("train", "--resume", run)[2]
    assert contents(run).items() >= before.items()


def test_an_extension_that_never_began_does_not_pass_for_finished(run):
    prepare({"steps": 9000}, None, run).lock.release()
    assert not (run / "summary.json").exists()


def test_an_environment_that_changes_folder_does_not_move_the_run(tmp_path):
    def wanderer():
        os.chdir(tmp_path / "elsewhere")
        return Signal()

    os.mkdir("elsewhere")
    launch = prepare(BRIEF | {"env": wanderer, "run_dir": "out"}, None, None)
    launch.lock.release()
    assert launch.run.config_file == tmp_path / "out" / "config.toml"


def test_the_best_policy_from_before_a_divergence_is_exported(monkeypatch):
    sound = Schedule.dials

    def dials(self, config, steps):
        usual = sound(self, config, steps)
        return usual._replace(learning_rate=np.nan) if steps > 100 else usual

    steady = BRIEF | {"learning_rate": 0.1, "learning_rate_decay": 0, "entropy_bonus": 0}
    steady |= {"critic_learning_rate": 0.01}
    before = keras_pg.train(Signal, **steady | {"steps": 128})
    monkeypatch.setattr(Schedule, "dials", dials)
    with pytest.raises(keras_pg.TrainingError, match="NaN"):
        keras_pg.train(Signal, **steady, run_dir="run")
    found, expected = (keras_pg.load(path).weights for path in ("run", before.path))
    assert expected["policy_logits/kernel"].any()
    assert_same_arrays(found, expected)


def test_a_full_disk_keeps_the_last_checkpoint(run, cli, monkeypatch):
    def fill_up(file, **arrays):
        file.write(b"half a checkpoint")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = contents(run / "checkpoints")
    monkeypatch.setattr(np, "savez", fill_up)
    status, _, error = cli("train", "--resume", run, "--steps", 2000)
    assert (status, contents(run / "checkpoints")) == (1, before)
    assert "No space left" in error


def test_a_failed_export_keeps_the_old_model_and_is_mended_by_resuming(run, cli, monkeypatch):
    def fail(*arguments, **keywords):
        raise tf.errors.ResourceExhaustedError(None, None, "no space")

    before = contents(run / "saved_model")
    with monkeypatch.context() as patch:
        patch.setattr(tf.saved_model, "save", fail)
        assert cli("train", "--resume", run, "--steps", 2048)[0] == 1
    assert contents(run / "saved_model") == before
    assert keras_pg.train(resume=run).summary["steps"] == 2048


def test_a_diverged_update_stops_the_run_and_is_not_saved(cli):
    settings = BRIEF | {"learning_rate": 1e38, "checkpoint_seconds": 0, "run_dir": "run"}
    status, _, error = cli("train", "--env", "Pendulum-v1", *flags(settings))
    assert status == 1
    assert "NaN or infinity" in error
    assert all(np.abs(array).max() < 1e6 for array in latest("run").state.values())


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("nan reward", 0, "step 41: the reward is nan"),
        ("exits", 0, "step 41, called sys.exit"),
        ("exits", 1, "step 41, called sys.exit"),
    ],
)
def test_the_work_before_an_environments_failure_is_saved(cli, fault, workers, message):
    settings = BRIEF | {"env_kwargs": {"fault": fault, "after": 40}, "run_dir": "run"}
    settings["workers"] = workers
    status, _, error = cli("train", "--env", f"{ENVIRONMENTS}:Faulty", *flags(settings))
    assert (status, latest("run").steps) == (1, 128)
    assert message in error
    assert keras_pg.load("run").weights["policy_logits/kernel"].any()


def test_the_work_before_the_users_own_exception_is_saved():
    with pytest.raises(ConnectionError, match="gearbox"):
        keras_pg.train(Faulty, env_kwargs={"fault": "raises", "after": 40}, **BRIEF, run_dir="run")
    assert latest("run").steps == 128


def test_the_best_policy_outlives_a_damaged_checkpoint():
    run = keras_pg.train(Ladder, **BRIEF, eval_every=0)
    perfect = keras_pg.load(run.path)
    perfect.weights["policy_logits/bias"] = np.float32([0, 99])
    facts = {"step": 200, "score": 3}
    files.write_archive(run.saved_model / NUMPY_POLICY, perfect.to_arrays(), facts)
    max(run.checkpoints.iterdir()).write_bytes(b"")
    stop = [lambda *_: os.kill(os.getpid(), signal.SIGTERM)]
    with pytest.raises(KeyboardInterrupt):
        execute(
            prepare({"env": Ladder, "eval_every": 999}, None, run.path), Display(), Patience(), stop
        )
    assert_same_arrays(keras_pg.load(run.path).weights, perfect.weights)


def test_a_renderer_that_crashes_cannot_fail_the_run(capsys):
    assert keras_pg.train(CrashingRenderer, **BRIEF | {"video": True}).summary["steps"] == 256
    assert "No clip" in capsys.readouterr().out


@pytest.mark.parametrize(("env", "waits"), [(CrashingRenderer, True), ("CartPole-v1", False)])
def test_a_users_simulator_is_filmed_only_once_it_has_been_scored(env, waits, monkeypatch):
    scored, begin = [], Studio.begin

    def noting(*arguments):
        scored.append(Path("run/summary.json").exists())
        return begin(*arguments)

    monkeypatch.setattr(Studio, "begin", noting)
    keras_pg.train(env, **BRIEF | {"video": True, "run_dir": "run"})
    assert scored[0] == waits


def test_a_run_from_a_function_asks_for_its_environment(cli):
    run = keras_pg.train(lambda: Signal(2), **BRIEF, eval_env_kwargs={}, keep="last")
    assert_same_arrays(keras_pg.load(run.path).weights, latest(run.path).policy.weights)
    assert "Add --env" in cli("evaluate", run.path)[2]
    assert "Success rate" in cli("evaluate", run.path, "--env", "environments:Signal")[1]


def test_a_runs_config_repeats_it_and_evaluation_uses_its_own_conditions():
    first = keras_pg.train(
        "environments:Signal", **BRIEF | {"eval_episodes": 30}, eval_env_kwargs={"prize": 100}
    )
    second = keras_pg.train(config=first.config_file, eval_every=0)
    assert first.path != second.path
    assert_same_arrays(latest(first.path).state, latest(second.path).state)
    assert first.summary["return_mean"] > 1 >= read_rows(first.metrics_file)[-1]["episode/return"]


@pytest.mark.parametrize("settings", [{"num_envs": 1, "eval_every": 0}, {}])
def test_a_simulator_that_allows_one_instance(settings):
    os.mkdir("open")
    kwargs = {"folder": "open", "alone": True}
    run = keras_pg.train(
        Tracked, env_kwargs=kwargs, **{n: v for n, v in BRIEF.items() if n != "num_envs"} | settings
    )
    assert (run.summary["episodes"], os.listdir("open")) == (4, [])


def test_a_time_budget_ends_an_endless_run_and_the_cut_is_reported(capsys):
    run = keras_pg.train(Counter, **BRIEF | {"steps": 10**12}, max_seconds=1, longest_episode=30)
    assert (run.summary["length_mean"], run.summary["cut_episodes"]) == (30, 1)
    assert "cut at 30 steps" in capsys.readouterr().out


def test_runs_started_in_the_same_second_get_folders_of_their_own():
    folders = {new_folder(Path(), "module:../Name [é]-v0", "ppo") for _ in range(3)}
    assert len(folders) == 3
    assert {folder.parent for folder in folders} == {Path("logs/Name_é_-v0")}
