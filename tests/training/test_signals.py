"""Real processes, real signals."""

import os
import shutil
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
from helpers import (
    BRIEF,
    ENVIRONMENTS,
    assert_same_arrays,
    flags,
    latest,
    start_command,
    wait_for,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_pg.collection.pools import workers
from keras_pg.runs.checkpoints import load_latest
from keras_pg.runs.metrics import read_rows
from keras_pg.training import watchdog

PENDULUM = BRIEF | {"env": "Pendulum-v1", "algo": "a2c", "steps": 40_000, "noise_fade": 1}


def logged_steps(run):
    return [int(row["step"]) for row in read_rows(Path(run, "metrics.csv"))]


def wait_for_step(run, step):
    wait_for(lambda: max(logged_steps(run), default=0) > step)


def test_a_run_stopped_in_every_way_ends_as_an_unbroken_one(cli):
    assert cli("train", *flags(PENDULUM), "--run-dir", "unbroken")[0] == 0

    process = start_command(
        "train", *flags(PENDULUM), "--run-dir", "my run", "--checkpoint-seconds", 0.2
    )
    wait_for_step("my run", 2_000)
    process.send_signal(signal.SIGSTOP)
    assert "Another trainer" in cli("train", "--resume", "my run")[2]
    process.send_signal(signal.SIGCONT)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate()[1]
    assert "Stopping once the work is saved" in errors
    assert "keras-pg train --resume 'my run'" in errors
    assert process.returncode == 130
    assert cli("evaluate", "my run")[0] == 0

    run = shutil.move("my run", "moved [1]")
    process = start_command("train", "--resume", run)
    wait_for_step(run, logged_steps(run)[-1] + 15_000)
    process.kill()
    process.communicate()
    newest = max(Path(run, "checkpoints").glob("*.npz"))
    newest.write_bytes(newest.read_bytes()[:-100])

    status, output, _ = cli("train", "--resume", run)
    assert status == 0
    assert f"{newest.name} is damaged" in output
    (whole, _), (broken, _) = (load_latest(Path(name, "checkpoints")) for name in ("unbroken", run))
    assert_same_arrays(whole.state, broken.state)
    assert_same_arrays(whole.best.policy.weights, broken.best.policy.weights)
    steps = logged_steps(run)
    assert steps == sorted(set(steps))
    assert [event.step for event in EventAccumulator(run).Reload().Scalars("loss/policy")] == steps


def start_with_workers(env, kwargs, **more):
    settings = BRIEF | {"steps": 10**9, "workers": 2, "run_dir": "run", "env_kwargs": kwargs}
    process = start_command("train", "--env", f"{ENVIRONMENTS}:{env}", *flags(settings | more))
    wait_for(lambda: any(Path("run/checkpoints").glob("*.npz")))
    return process, psutil.Process(process.pid).children(recursive=True)


def wait_until_gone(children):
    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert len(children) >= 2
    wait_for(lambda: not any(map(alive, children)), seconds=15)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_no_child_or_environment_outlives_the_trainer(number, status):
    os.mkdir("open")
    process, children = start_with_workers("Tracked", '{"folder": "open"}')
    wait_for(lambda: len(os.listdir("open")) == 4)
    (os.killpg if number == signal.SIGTERM else os.kill)(process.pid, number)
    assert process.wait(60) == status
    assert Path("run/saved_model").is_dir() == (number == signal.SIGTERM)
    wait_until_gone(children)
    assert os.listdir("open") == []


@pytest.mark.parametrize(("ending", "status"), [({}, 143), ({"max_seconds": 4, "workers": 1}, 1)])
def test_a_step_that_hangs_costs_nothing_that_was_learned(cli, monkeypatch, ending, status):
    def ask_to_stop():
        wait_for(lambda: logged_steps("run")[-1:] == [1600])
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(watchdog, "SECONDS_OF_PATIENCE", 0.5)
    monkeypatch.setattr(workers, "SECONDS_TO_CLOSE", 0.1)
    if not ending:
        threading.Thread(target=ask_to_stop, daemon=True).start()
    settings = BRIEF | ending | {"env_kwargs": {"fault": "hangs", "after": 410}, "run_dir": "run"}
    settings |= {"steps": 6400, "eval_every": 0}
    found, _, error = cli("train", "--env", f"{ENVIRONMENTS}:Faulty", *flags(settings))
    assert (found, latest("run").steps) == (status, 1600)
    assert "did not return in time" in error
    assert Path("run/saved_model").is_dir()


def test_a_closed_pipe_does_not_stop_a_run():
    process = start_command(
        "train", *flags(BRIEF), "--env", f"{ENVIRONMENTS}:Signal", "--run-dir", "run"
    )
    process.stdout.close()
    assert process.wait(120) == 0
    assert Path("run/summary.json").is_file()


def test_a_second_ctrl_c_leaves_at_once():
    process, children = start_with_workers("Counter", '{"delay": 0.05}', rollout_steps=1000)

    def press():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    wait_for(press, seconds=8)
    process.communicate()
    assert process.returncode == 130
    wait_until_gone(children)
