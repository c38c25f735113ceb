import json
import signal
import socket
import subprocess
from collections import Counter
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

from keras_pg.collection.pools.ray_pool import emptiest
from keras_pg.runs.checkpoints import load_latest
from keras_pg.runs.metrics import read_rows

PLANT = """
import os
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

    def crash_once(self, fuse):
        if os.path.exists(fuse):
            os.remove(fuse)
            os._exit(1)

    def node(self):
        import ray
        return ray.get_runtime_context().get_node_id()
"""
NOTE_NODES = """
import json, pathlib

def hook(trainer, metrics):
    pathlib.Path("nodes.json").write_text(json.dumps(trainer.call("node")))
"""
SETTINGS = BRIEF | {"env": "sim/plant.py:Plant", "workers": 2}


@pytest.fixture(autouse=True)
def users_files(in_empty_folder):
    Path("sim").mkdir()
    Path("sim/plant.py").write_text(PLANT)
    Path("sim/parts.py").write_text("def reward(action, goal): return -abs(action - goal)[0]")


@pytest.fixture
def laptop(cluster):
    """A node that offers no cores."""
    node = cluster.add_node(num_cpus=0)
    yield node
    cluster.remove_node(node)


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


@pytest.mark.parametrize(
    ("cores", "shares"),
    [
        ({"a": 4, "b": 4}, {"a": 4, "b": 4}),
        ({"small": 2, "large": 6, "laptop": 0}, {"small": 2, "large": 6}),
        ({"small": 1, "large": 64}, {"small": 1, "large": 7}),
        ({"small": 1, "large": 3}, {"small": 2, "large": 6}),
        ({"a": 0, "b": 0}, {"a": 4, "b": 4}),
    ],
)
def test_eight_actors_are_shared_out_by_cores(cores, shares):
    taken = []
    for _ in range(8):
        taken.append(emptiest(cores, taken))
    assert Counter(taken) == shares


def test_small_runs_do_not_all_take_the_same_node():
    assert {emptiest({"a": 8, "b": 8}, []) for _ in range(64)} == {"a", "b"}


def test_actors_run_evenly_on_the_nodes_that_offer_cores(cluster, laptop):
    Path("hook.py").write_text(NOTE_NODES)
    own = {"cluster": cluster.address, "workers": 6, "num_envs": 6, "callback": "hook.py:hook"}
    done = run_command("train", *flags(SETTINGS | own))
    assert done.returncode == 0, done.stderr
    shares = {node.node_id: 3 for node in cluster.list_all_nodes() if node is not laptop}
    assert Counter(json.loads(Path("nodes.json").read_text())) == shares


def test_an_actor_that_crashes_is_restarted(cluster):
    (fuse := Path("fuse").absolute()).touch()
    Path("hook.py").write_text(f"def hook(trainer, _): trainer.call('crash_once', {str(fuse)!r})")
    own = {"cluster": cluster.address, "workers": 1, "callback": "hook.py:hook"}
    done = run_command("train", *flags(SETTINGS | own))
    assert done.returncode == 0, done.stderr
    assert "1 of 1 actors were lost and replaced" in done.stderr


def test_a_lost_nodes_actors_are_replaced_without_the_users_files(cluster, laptop):
    Path("hook.py").write_text(NOTE_NODES)
    where = {"cluster": cluster.address, "callback": "hook.py:hook"}
    slow = {"workers": 4, "steps": 6400, "env_kwargs": '{"delay": 0.006}', "run_dir": "run"}
    process = start_command("train", *flags(SETTINGS | where | slow))
    wait_for(lambda: read_rows(Path("run/metrics.csv")))
    for file in Path("sim").glob("*.py"):
        file.unlink()
    [doomed] = cluster.worker_nodes - {laptop}
    cluster.remove_node(doomed, allow_graceful=False)
    _, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    assert "2 of 4 actors were lost and replaced" in errors
    assert json.loads(Path("nodes.json").read_text()) == [cluster.head_node.node_id] * 4
    assert json.loads(Path("run/summary.json").read_text())["steps"] == 6400
