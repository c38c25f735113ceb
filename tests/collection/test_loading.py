import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from environments import Signal
from helpers import plan_of

from keras_pg.errors import UsageError

FILE = """
from __future__ import annotations
import dataclasses
import gymnasium as gym
from environments import Signal
from {neighbour} import PRIZE

@dataclasses.dataclass
class Options:
    prize: float = PRIZE

class Mine(Signal):
    def __init__(self, factor=1):
        super().__init__(factor * Options().prize)

def make(factor=1):
    return Mine(factor)

gym.register("mine/{neighbour}-v1", Mine)
"""


@pytest.fixture(autouse=True)
def forget_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    registered = set(gym.registry)
    yield
    for name in set(gym.registry) - registered:
        del gym.registry[name]


@pytest.mark.parametrize(
    ("file", "reference"),
    [
        ("plant_a.py", "plant_a:Mine"),
        ("plant_b.py", "plant_b:make"),
        ("plant_c.py", "plant_c:mine/{neighbour}-v1"),
        ("plant_d.py", "plant_d:mine/{neighbour}"),
        ("my sims/plant_e.py", "my sims/plant_e.py:Mine"),
        ("sims/my-plant.v2.py", "sims/my-plant.v2.py:make"),
        ("sims/random.py", "sims/random.py:Mine"),
    ],
)
def test_every_way_to_name_an_environment(file, reference, tmp_path):
    neighbour = f"beside_{abs(hash(file))}"
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(FILE.format(neighbour=neighbour))
    Path(file).with_name(f"{neighbour}.py").write_text("PRIZE = 7")
    plan = plan_of(reference.format(neighbour=neighbour), env_kwargs={"factor": 2})
    assert plan.task.source.make().unwrapped.prize == 14
    assert plan.config.env.startswith(str(tmp_path)) == (".py:" in reference)


def test_wrappers_apply_in_order_with_their_keywords():
    wrappers = [
        'gymnasium.wrappers:FrameStackObservation {"stack_size": 3}',
        "gymnasium.wrappers:FlattenObservation",
    ]
    assert plan_of("CartPole-v1", wrapper=wrappers).task.source.make().observation_space.shape == (
        12,
    )


def test_a_time_limit_replaces_a_functions_own():
    assert plan_of(lambda: gym.make("Pendulum-v1"), max_episode_steps=300).task.time_limit == 300


def test_only_limits_that_are_enforced_count():
    class Unenforced(Signal):
        _max_episode_steps = 5

    assert plan_of(Unenforced).task.time_limit is None
    longer = 'gymnasium.wrappers:TimeLimit {"max_episode_steps": 1000}'
    assert plan_of("Pendulum-v1", wrapper=[longer]).task.time_limit == 200


@pytest.mark.parametrize(("registered", "expected"), [(np.float64(2), 2.0), (np.inf, None)])
def test_a_threshold_becomes_a_plain_number(registered, expected):
    gym.register("Threshold-v0", Signal, reward_threshold=registered)
    assert repr(plan_of("Threshold-v0").solved_at) == repr(expected)


@pytest.mark.parametrize(
    ("changes", "threshold"),
    [
        ({}, 475),
        ({"wrapper": ["gymnasium.wrappers:FlattenObservation"]}, 475),
        ({"max_episode_steps": 500}, 475),
        ({"max_episode_steps": 200}, None),
        ({"env_kwargs": {"sutton_barto_reward": True}}, None),
        ({"eval_env_kwargs": {"sutton_barto_reward": True}}, None),
        ({"wrapper": ['gymnasium.wrappers:ClipReward {"max_reward": 0.5}']}, None),
        ({"max_episode_steps": 200, "solved_at": 195}, 195),
    ],
)
def test_the_registrys_threshold_holds_only_for_the_registered_task(changes, threshold):
    assert plan_of("CartPole-v1", **changes).solved_at == threshold


def test_an_id_is_recorded_with_its_version():
    assert plan_of("CartPole").config.env == "CartPole-v1"


def test_an_instance_is_copied_as_it_stands():
    env = Signal()
    env.prize = 9
    assert plan_of(env).task.source.make().prize == 9


class OldReset(Signal):
    def reset(self):
        return [0.0]


class Vast(Signal):
    def __init__(self):
        super().__init__()
        self.observation_space = self.action_space = gym.spaces.Discrete(10**11)

    def observe(self):
        return 0


class BareReset(Signal):
    def reset(self, *, seed=None, options=None):
        return [0.0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": "CartPol-v1"}, r"Did you mean CartPole-v1.*module:Id"),
        ({"env": "cartpole-v1"}, "Did you mean CartPole-v1"),
        ({"env": "environments:Signl"}, "Did you mean Signal"),
        ({"env": "no_such_package:Thing-v0"}, "pip install no-such-package"),
        ({"env": "missing.py:Thing"}, "no file .*missing.py"),
        ({"env": "thing.py"}, "thing.py:MyEnv"),
        ({"env": None}, "Add --env"),
        ({"env": "ALE/Pong-v0"}, "--env ale_py:ALE/Pong-v0"),
        ({"env": "MiniGrid-Empty-v9"}, "--env minigrid:MiniGrid-Empty-v9"),
        ({"env": Signal, "wrapper": [gym.wrappers.NormalizeReward]}, "NormalizeReward.*Remove"),
        ({"env": lambda: gym.wrappers.NormalizeObservation(Signal())}, "NormalizeObservation"),
        ({"env": Signal, "memory": "gru", "rollout_steps": 1}, "--rollout-steps 16"),
        ({"env": lambda: 3}, "gives a builtins.int"),
        ({"env": gym.Env}, "no observation_space"),
        ({"env": OldReset}, r"defines reset\(\)"),
        ({"env": BareReset}, r"not \(observation, info\)"),
        ({"env": "Pendulum-v1", "env_kwargs": {"gravity": 3}}, "'gravity'.*render_mode, g"),
        ({"env": Signal, "wrapper": ["gymnasium.wrappers:TimeLimit"]}, "max_episode_steps"),
        ({"env": Signal, "wrapper": ["TimeLimit"]}, "module:Name"),
        ({"env": "FrozenLake-v1", "eval_env_kwargs": {"map_name": "8x8"}}, "observation space"),
        ({"env": Signal, "num_envs": 10**9}, r"need about [\d,.]+ GB"),
        ({"env": Signal, "hidden_sizes": [10**6, 10**6]}, r"need about [\d,.]+ GB"),
        ({"env": Vast}, r"need about [\d,.]+ GB"),
        ({"env": Signal, "algo": "reinforce", "whole_episodes": False}, "no critic"),
        ({"env": Signal, "algo": "a3c", "workers": 2}, "--async-threads"),
        ({"env": "Pendulum-v1", "algo": "q-actor-critic", "q_target": "max"}, "Discrete"),
    ],
)
def test_mistakes_are_refused_with_their_remedy(settings, message):
    with pytest.raises(UsageError, match=f"(?s){message}"):
        plan_of(**settings)


def test_a_missing_suite_gets_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(UsageError, match=r'pip install "gymnasium\[box2d\]"'):
        plan_of("LunarLander-v3")
