"""VectorEnvs and PettingZoo's ParallelEnvs."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from batched import Counters, Relay
from environments import Counter, Everything, Lottery, Menu
from helpers import collect, learn, plan_of, play
from pettingzoo.utils import parallel_to_aec

from keras_pg.errors import UsageError
from keras_pg.training.plan import make_plan

MODES = ["NextStep", "SameStep", "Disabled"]


def vector(make, mode):
    return lambda num_envs: gym.vector.SyncVectorEnv([make] * num_envs, autoreset_mode=mode)


class Reporting(Counter):
    def step(self, action):
        observation, *outcome, _ = super().step(action)  # copied, as SyncVectorEnv does not
        return (
            observation.copy(),
            *outcome,
            {"t": self.buffer[0], "is_success": self.buffer[0] == 3},
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_every_mode_gives_the_steps_of_single_environments(mode, ending):
    def make():
        return gym.wrappers.TimeLimit(Reporting(3 if ending == "terminated" else None), 3)

    [collected] = collect(plan_of(vector(make, mode), rollout_steps=8, log_info="t"))
    rollout, real = collected.rollout, collected.rollout.valid[:, 1] > 0
    count = 6 if mode == "NextStep" else 8
    assert collected.steps == 4 * count
    assert rollout.inputs["numbers"][real, 1, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1][:count]
    assert rollout.first[real, 1].tolist() == [1, 0, 0, 1, 0, 0, 1, 0][:count]
    assert getattr(rollout, ending)[real, 1].tolist() == [0, 0, 1, 0, 0, 1, 0, 0][:count]
    assert (rollout.stops.inputs["numbers"] == 3).sum() == 8 * (ending == "truncated")
    logged = {"t/mean": 2, "t/sum": 6, "t/last": 3}
    assert collected.episodes == [(6, 3, ending == "terminated", False, 1, logged, 1)] * 8


@pytest.mark.parametrize("mode", MODES)
def test_evaluation_favours_no_length(mode):
    played = play(plan_of(vector(Lottery, mode)), 200, side_by_side=64)
    assert played.score()["length_mean"] == pytest.approx(10.5, abs=2)
    assert len(played.episodes) == 200


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", ["method", "info", "observation"])
def test_masks_reach_through_a_vector(mode, source):
    make = partial(Menu, source, "MultiDiscrete")
    limited = vector(lambda: gym.wrappers.TimeLimit(make(length=9), 3), mode)
    assert collect(plan_of(limited))[0].steps >= 48


def test_a_reset_step_is_not_learned_from_counted_or_normalised_on():
    settings = {"num_envs": 4, "rollout_steps": 8, "steps": 24, "workers": 2, "eager": True}
    score, [metrics] = learn(Counters, 2, **settings, memory="gru", log_info="t")
    assert (score, metrics["episode/return"], metrics["info/t/sum"]) == (6, 6, 6)


def test_a_vector_takes_its_own_size_unless_it_is_asked_for_another():
    assert make_plan({"env": Counters}).config.num_envs == 32
    assert make_plan({"env": lambda: Counters(5), "workers": 2}).config.num_envs == 10
    assert collect(plan_of(vector(Everything, "NextStep"), num_envs=3))[0].rollout.valid.shape == (
        16,
        3,
    )


def test_agents_that_join_and_leave_have_columns_of_their_own():
    [(rollout, episodes, steps, _)] = collect(
        plan_of(Relay, num_envs=1, rollout_steps=8, log_info="t")
    )
    assert rollout.valid.T.tolist() == [[1, 1, 0, 0] * 2, [0, 1, 1, 1] * 2]
    assert (rollout.first * rollout.valid).T.tolist() == [[1, 0, 0, 0] * 2, [0, 1, 0, 0] * 2]
    assert (rollout.terminated[1, 0], rollout.truncated[3, 1], steps) == (1, 1, 10)
    assert [e.total_reward for e in episodes] == [
        part.sum() / 2 for part in np.split(rollout.rewards, 2)
    ]
    assert (episodes[0].length, episodes[0].info["t/last"]) == (4, 3)
    assert {e.length for e in play(plan_of(Relay, max_episode_steps=2), 5).episodes} == {2}


@pytest.mark.parametrize("algo", ["ppo", "reinforce"])
def test_agents_learn_one_policy(algo):
    assert learn(Relay, algo=algo, num_envs=16, rollout_steps=4, steps=5000)[0] == 2.5


class Unequal(Relay):
    def action_space(self, agent):
        return gym.spaces.Discrete(2 if agent == "a" else 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Unequal}, r"share one policy.*Discrete\(3\)"),
        ({"env": lambda: parallel_to_aec(Relay())}, "turn-based"),
        ({"env": Counters, "max_episode_steps": 2}, "limit of its own"),
        ({"env": lambda: Counters(5)}, "holds 5 environments"),
        (
            {"env": lambda: gym.wrappers.vector.NormalizeReward(gym.make_vec("Pendulum-v1", 4))},
            "NormalizeReward",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(settings, message):
    with pytest.raises(UsageError, match=message):
        plan_of(**settings)
