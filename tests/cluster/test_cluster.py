import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from helpers import (
    BRIEF,
    COMMAND,
    ENVIRONMENTS,
    assert_same_arrays,
    flags,
    run_command,
    start_command,
    wait_for,
)

from keras_pg.runs.checkpoints import load_latest
from keras_pg.runs.metrics import read_rows

PLANT = """
import time
import gymnasium as gym
import numpy as np
import parts

class Plant(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, delay=0, life=None):
        self.delay, self.life, self.steps = delay, life, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.uniform(-1, 1, 1)
        return self.goal, {}

    def step(self, action):
        time.sleep(self.delay)
        self.steps += 1
        assert self.steps != self.life, "the plant wore out"
        return self.goal, parts.reward(action, self.goal), True, False, {}
"""
SETTINGS = BRIEF | {"env": "sim/plant.py:Plant", "workers": 2}


@pytest.fixture(autouse=True)
def users_files(in_empty_folder):
    Path("sim").mkdir()
    Path("sim/plant.py").write_text(PLANT)
    Path("sim/parts.py").write_text("def reward(action, goal): return -abs(action - goal)[0]")


def test_the_cluster_gives_the_weights_of_local_workers(cluster):
    for name, where in {"here": {}, "there": {"cluster": cluster.address}}.items():
        done = run_command("train", *flags(SETTINGS | where), "--run-dir", name)
        assert done.returncode == 0, done.stderr
    here, there = (load_latest(Path(name, "checkpoints"))[0] for name in ("here", "there"))
    assert_same_arrays(here.state, there.state)


def test_memory_masks_pictures_and_calls_reach_the_cluster(cluster):
    Path("hook.py").write_text("def hook(trainer, metrics): trainer.call('action_masks')")
    own = {"env": f"{ENVIRONMENTS}:Everything", "memory": "gru", "callback": "hook.py:hook"}
    done = run_command("train", *flags(SETTINGS | own | {"cluster": cluster.address}))
    assert done.returncode == 0, done.stderr


def test_one_ctrl_c_leaves_every_job_saved(cluster):
    slow = {"workers": 0, "steps": 10**7, "cluster": cluster.address, "run_dir": "out"}
    process = start_command("compare", *flags(SETTINGS | slow), "--seeds", 1)
    wait_for(lambda: read_rows(Path("out/ppo/seed-0/metrics.csv")))
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=100)
    assert process.returncode == 130
    assert Path("out/ppo/seed-0/saved_model").is_dir()


def test_an_actors_exception_brings_its_traceback(cluster):
    failing = {"cluster": cluster.address, "env_kwargs": '{"life": 20}'}
    done = run_command("train", *flags(SETTINGS | failing))
    assert done.returncode == 1
    assert 'plant.py", line' in done.stderr
    assert "the plant wore out" in done.stderr


def test_compare_and_tune_spread_their_runs(cluster):
    common = flags(SETTINGS | {"workers": 0, "cluster": cluster.address})
    done = run_command("compare", *common, "--seeds", 2, "--run-dir", "compared")
    assert done.returncode == 0, done.stderr
    assert len(list(Path("compared").glob("ppo/seed-*/summary.json"))) == 2
    done = run_command("tune", *common, "--trials", 1, "--confirm-seeds", 1, "--run-dir", "tuned")
    assert done.returncode == 0, done.stderr
    assert Path("tuned/best.toml").is_file()


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_that_is_not_ray_is_refused(cluster, listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        done = run_command("train", *flags(SETTINGS), "--cluster", address)
    assert done.returncode == 2
    assert f"No Ray cluster answers at --cluster {address}" in done.stderr
    assert not Path("logs").exists()


def test_a_folder_that_the_nodes_cannot_see_is_refused(cluster):
    Path("private").mkdir()
    alone = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none private && exec "$@"', "sh"]
    arguments = flags(SETTINGS | {"cluster": cluster.address, "run_dir": "private"})
    done = subprocess.run([*alone, *COMMAND, "compare", *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot see" in done.stderr


def test_a_lost_nodes_actors_are_replaced_without_the_users_files(cluster):
    where = {"cluster": cluster.address}
    slow = {"workers": 4, "steps": 6400, "env_kwargs": '{"delay": 0.006}', "run_dir": "run"}
    process = start_command("train", *flags(SETTINGS | where | slow))
    wait_for(lambda: read_rows(Path("run/metrics.csv")))
    for file in Path("sim").glob("*.py"):
        file.unlink()
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    _, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    assert "actors were lost and replaced" in errors
    assert json.loads(Path("run/summary.json").read_text())["steps"] == 6400
