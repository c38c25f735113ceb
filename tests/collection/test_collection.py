import math
import os
import threading

import gymnasium as gym
import numpy as np
import psutil
import pytest
from environments import Counter, Faulty, Hoarder, Lottery, Signal, Superstitious, Tracked
from helpers import assert_same_arrays, plan_of, run_python

from keras_pg.collection.collector import ActorCollector
from keras_pg.collection.evaluation import play_episodes, score
from keras_pg.collection.rollout import Request
from keras_pg.errors import EnvironmentFault, TrainingError, UsageError
from keras_pg.learning.agent import Agent


def collect(plan, iterations=1, seconds=math.inf, between=lambda: None):
    weights = Agent(plan.task, plan.config).snapshot().weights
    collector = ActorCollector(plan.task, plan.config, lambda: weights)
    try:
        return [
            (between(), collector.collect(Request(i, 0, seconds)))[1] for i in range(iterations)
        ]
    finally:
        collector.close()


def policy_of(plan):
    return Agent(plan.task, plan.config).snapshot()


@pytest.mark.parametrize(
    ("ending", "flag", "other"),
    [
        ({"env_kwargs": {"length": 3}}, "terminated", "truncated"),
        ({"max_episode_steps": 3}, "truncated", "terminated"),
    ],
)
def test_a_rollout_holds_what_happened(ending, flag, other):
    first, second = collect(plan_of(Counter, rollout_steps=4, **ending), iterations=2)
    stored = {
        name: np.concatenate([a, b])[:, 2].ravel().tolist()
        for name, a, b in zip(first.rollout._fields, first.rollout, second.rollout, strict=True)
    }
    assert stored["observations"] == [0, 1, 2, 0, 1, 2, 0, 1]
    assert stored["next_observations"] == stored["rewards"] == [1, 2, 3, 1, 2, 3, 1, 2]
    assert (stored[flag], stored[other]) == ([0, 0, 1, 0, 0, 1, 0, 0], [0] * 8)
    assert max(map(abs, stored["samples"])) > 0.1, "the raw sample, not the action"
    assert {(episode.total_reward, episode.length) for episode in second.episodes} == {(6, 3)}


def test_whole_episodes_do_not_favour_short_ones():
    [(rollout, episodes, steps)] = collect(plan_of(Lottery, algo="reinforce", num_envs=200))
    assert len(episodes) == 200
    assert np.mean([episode.length for episode in episodes]) == pytest.approx(10.5, abs=2)
    assert sorted(rollout.valid.sum(0)) == sorted(episode.length for episode in episodes)
    assert steps == rollout.valid.sum()


def test_evaluation_does_not_favour_short_episodes_or_depend_on_its_width():
    plan = plan_of(Lottery)
    wide, narrow = (
        score(play_episodes(policy_of(plan), plan.task, 200, 0, side_by_side=n)) for n in (64, 1)
    )
    assert wide == pytest.approx(narrow)
    assert wide["length_mean"] == pytest.approx(10.5, abs=2)


def test_endless_episodes_are_cut_only_where_they_must_be():
    plan = plan_of(Counter, algo="reinforce", longest_episode=7)
    for episodes in collect(plan)[0].episodes, play_episodes(policy_of(plan), plan.task, 2, 0):
        assert {(episode.length, episode.cut) for episode in episodes} == {(7, True)}
    assert collect(plan_of(Counter, longest_episode=7))[0].episodes == []
    limited = plan_of(Counter, algo="reinforce", longest_episode=7, max_episode_steps=9)
    assert {(episode.length, episode.cut) for episode in collect(limited)[0].episodes} == {
        (9, False)
    }


def test_a_slow_environment_stops_at_the_deadline():
    plan = plan_of(Counter, env_kwargs={"delay": 0.01}, rollout_steps=1000)
    [(rollout, _, steps)] = collect(plan, seconds=0)
    assert steps == rollout.valid.sum() == 4
    assert len(play_episodes(policy_of(plan), plan_of(Lottery).task, 50, 0, seconds=0)) == 1


def test_global_generators_repeat_differ_between_workers_and_are_left_alone():
    first, again = (collect(plan_of(Superstitious, workers=2))[0].rollout for _ in range(2))
    assert_same_arrays(first._asdict(), again._asdict())
    assert not np.array_equal(first.observations[:, :2], first.observations[:, 2:])
    plan = plan_of(Superstitious)
    np.random.seed(1)
    quiet = collect(plan, 2)[1].rollout
    assert np.random.random() == np.random.RandomState(1).random()
    evaluated = collect(plan, 2, between=lambda: play_episodes(policy_of(plan), plan.task, 3, 0))
    assert_same_arrays(quiet._asdict(), evaluated[1].rollout._asdict())


def test_workers_get_lambdas_and_ids_registered_at_run_time():
    class Local(Signal):
        pass

    class Around(gym.Wrapper):
        def __init__(self):
            super().__init__(gym.make("tests/Local-v0"))

    gym.register("tests/Local-v0", Local, kwargs={"prize": 5})
    for env in ("tests/Local-v0", lambda: gym.make("tests/Local-v0"), Around):
        here, there = (collect(plan_of(env, workers=n))[0].rollout for n in (0, 1))
        assert_same_arrays(here._asdict(), there._asdict())
        assert there.rewards.max() == 5
    del gym.registry["tests/Local-v0"]


def test_what_cannot_be_sent_to_workers_runs_in_process():
    lock = threading.Lock()
    settings = {"env": lambda: lock and Signal(), "num_envs": 16, "rollout_steps": 128}
    assert plan_of(**settings, workers=None).config.workers == 0
    with pytest.raises(UsageError, match="--workers 0"):
        plan_of(**settings, workers=2)


@pytest.mark.parametrize("workers", [0, 2])
def test_every_environment_is_closed(workers):
    os.mkdir("open")
    plan, counts = plan_of(Tracked, env_kwargs={"folder": "open"}, workers=workers), []
    collect(plan, 2, between=lambda: counts.append(len(os.listdir("open"))))
    assert (counts[1], os.listdir("open")) == (4, [])


FAULTS = {
    "nan reward": "the reward is nan",
    "two rewards": r"the reward is \[1.0, 2.0\]",
    "no reward": "the reward is None",
    "infinite": "observation entry 0 is inf",
    "shape": r"observation has shape \(3,\), but its space has shape \(1,\)",
    "text": "observation is 'left'",
    "old step": "step returned .* not .*terminated, truncated",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_mistake_is_named_with_its_step_and_value(fault):
    with pytest.raises(UsageError, match=f"step 1: {FAULTS[fault]}"):
        plan_of(Faulty, env_kwargs={"fault": fault})
    with pytest.raises(EnvironmentFault, match=f"step 11: {FAULTS[fault]}"):
        collect(plan_of(Faulty, env_kwargs={"fault": fault, "after": 10}))


def test_a_workers_exception_brings_its_traceback():
    class Local(Faulty):  # travels by value, as a notebook's class does
        def step(self, action):
            return super().step(action)

    with pytest.raises(ConnectionError, match="gearbox") as caught:
        collect(plan_of(Local, env_kwargs={"fault": "raises", "after": 5}, workers=2))
    for file in ("environments.py", "test_collection.py"):
        assert f'{file}", line' in str(caught.value.__cause__)


def test_a_worker_that_grows_keeps_its_episodes():
    plan = plan_of(Hoarder, env_kwargs={"delay": 0.04}, workers=1, num_envs=1)
    assert collect(plan, iterations=5)[-1].rollout.rewards[-1, 0] == 80


def test_an_exception_that_cannot_be_pickled_still_arrives():
    with pytest.raises(RuntimeError, match=r"(?s)environments\.py.*gearbox jammed with code 7"):
        collect(plan_of(Faulty, env_kwargs={"fault": "raises its own", "after": 5}, workers=1))


@pytest.mark.parametrize("fault", ["dies", "dies beside its simulator"])
def test_a_dead_worker_ends_the_run(fault):
    with pytest.raises(TrainingError, match="worker process died"):
        collect(plan_of(Faulty, env_kwargs={"fault": fault, "after": 5}, workers=2))
    if fault != "dies":
        assert any(
            p.info["cmdline"] == ["sleep", "30"] for p in psutil.process_iter(["cmdline"])
        ), "it waited"


def test_the_actor_and_the_command_line_load_without_tensorflow():
    modules = (
        "collection.collector",
        "training.api",
        "cli.train",
        "cli.evaluate",
        "cli.compare",
        "runs.video",
    )
    imports = "; ".join(f"import keras_pg.{module}" for module in modules)
    assert run_python(f"{imports}; import sys; print('tensorflow' in sys.modules)") == "False\n"
