"""Exploration that lasts until a reward is found, and selection that lasts until it is sure."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import BRIEF, TINY, collect, plan_of

import keras_pg
from keras_pg.collection.episodes import Episode
from keras_pg.collection.evaluation import Evaluator, Played
from keras_pg.settings.schedule import Schedule
from keras_pg.training.plan import make_plan
from keras_pg.training.search import found_nothing

CAR = "MountainCarContinuous-v0"


class Switched(gym.Env):
    """Effort costs. While `paying`, every tenth step earns something."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
    paying = False

    def pay(self, paying):
        self.paying = paying

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.random(1), {}

    def step(self, action):
        self.time += 1
        reward = (self.paying and self.time % 10 == 0) - 0.1 * float(action[0]) ** 2
        return self.np_random.random(1), reward, False, self.time == 32, {}


@pytest.mark.parametrize(
    ("env", "correlation", "blank"),
    [
        (CAR, 0.95, True),
        ("MountainCar-v0", 0.9, True),
        ("CliffWalking-v1", 0.9, False),
        ("Pendulum-v1", 0, False),
        ("CartPole-v1", 0, False),
        ("FrozenLake-v1", 0, False),
    ],
)
def test_only_a_hidden_reward_gets_held_noise_and_a_wait(env, correlation, blank):
    plan = plan_of(env, algo="ppo", backend="gymnasium")
    assert plan.config.noise_correlation == correlation
    assert found_nothing(collect(plan)[0].rollout, plan.task.actions.gaussians) == blank


def test_the_policy_waits_until_the_reward_is_found_and_again_once_it_is_lost(without_xla):
    config = keras_pg.Config(env=Switched, steps=6400, noise_fade=0.03, reward_wait=0.1, **TINY)
    with keras_pg.Trainer(config) as trainer:

        def after(iterations, paying):
            trainer.call("pay", paying)
            metrics = [trainer.iterate() for _ in range(iterations)][-1]
            held = trainer.schedule.noise_correlation(trainer.config, trainer.steps)
            return metrics["policy/learning_rate"] > 0, held

        assert after(4, False) == (False, 0.95)
        assert not trainer.policy().weights["policy_mean/kernel"].any()
        assert after(4, True) == (True, 0)
        assert after(3, False) == (False, 0.95)
        assert after(6, False) == (True, 0)  # it has waited as long as it may


def test_a_search_for_a_lost_reward_takes_the_std_back_up_but_not_past_its_start():
    config = plan_of(Switched, steps=1000, initial_std=0.5, std_decay=0.01).config

    def std_after(search):
        schedule = Schedule(1000, searching=False).finding_nothing(config, 500, search, True)
        return np.exp(schedule.log_std_offset(config, 500 + search))

    assert std_after(0) == pytest.approx(0.05)
    assert std_after(10) == pytest.approx(0.5 * 0.01 ** (0.4 / 0.99))
    assert std_after(100) == pytest.approx(0.5)


@pytest.mark.parametrize(("given", "rate"), [({}, 3e-3), ({"learning_rate": 0.0123}, 0.0123)])
def test_shortened_rollouts_lower_the_rate_unless_it_is_given(given, rate):
    config = make_plan({"env": CAR, "steps": 100_000, **given}).config
    assert (config.rollout_steps, config.learning_rate) == (41, rate)


@pytest.mark.parametrize(("steps", "num_envs", "expected"), [(1e5, 16, 20), (1e5, 1, 333)])
def test_a_short_run_of_one_step_per_batch_gets_shorter_rollouts(steps, num_envs, expected):
    plan = make_plan({"env": CAR, "steps": steps, "num_envs": num_envs})
    assert plan.config.rollout_steps == expected


def test_a_shorter_fine_tuning_keeps_its_number_of_updates(without_xla):
    source = keras_pg.train(Switched, quiet=True, **BRIEF | {"rollout_steps": 128, "steps": 1024})
    plans = (make_plan({"env": Switched, "start_from": source, "steps": n}) for n in (9999, 512, 9))
    assert [plan.config.rollout_steps for plan in plans] == [128, 64, 32]


@pytest.mark.parametrize(("first_scores", "failing"), [((100, 98), 0), ((98, 100), 1)])
def test_a_final_unmasks_a_policy_that_fails_now_and_then(first_scores, failing, monkeypatch):
    policies = []

    def play(self, policy, count, **_):
        if policy not in policies:
            policies.append(policy)
        index = policies.index(policy)
        returns = np.full(count, float(first_scores[index]))
        returns[0] *= not (self.round and index == failing)
        return Played([Episode(total, 1, True) for total in returns])

    monkeypatch.setattr(Evaluator, "__call__", play)
    run = keras_pg.train(Switched, quiet=True, **BRIEF | {"eval_every": 128})
    assert run.summary["policy_step"] == (256, 128)[failing]
