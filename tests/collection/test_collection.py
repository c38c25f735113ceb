import os
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from environments import Counter, Faulty, Hoarder, Lottery, Signal, Superstitious, Tracked
from helpers import arrays_of, assert_same_arrays, collect, plan_of, play, run_python

from keras_pg.errors import EnvironmentFault, TrainingError, UsageError


@pytest.mark.parametrize(
    ("ending", "flag", "other"),
    [
        ({"env_kwargs": {"length": 3}}, "terminated", "truncated"),
        ({"max_episode_steps": 3}, "truncated", "terminated"),
    ],
)
def test_a_rollout_holds_what_happened(ending, flag, other):
    first, second = collect(plan_of(Counter, rollout_steps=4, **ending), iterations=2)
    one, other_one = (arrays_of(part.rollout) for part in (first, second))
    stored = {
        name.strip("/"): np.concatenate([one[name], other_one[name]])[:, 2].ravel().tolist()
        for name in one
        if not name.startswith("st")
    }
    assert stored["inputs/numbers"] == [0, 1, 2, 0, 1, 2, 0, 1]
    assert stored["rewards"] == [1, 2, 3, 1, 2, 3, 1, 2]
    assert stored["first"] == [1, 0, 0, 1, 0, 0, 1, 0]
    times, columns, after = second.rollout.stops
    stops = {
        t: shown
        for t, c, shown in zip(times, columns, after["numbers"][:, 0], strict=True)
        if c == 2
    }
    assert stops == ({1: 3, 3: 2} if flag == "truncated" else {3: 2})
    assert (stored[flag], stored[other]) == ([0, 0, 1, 0, 0, 1, 0, 0], [0] * 8)
    assert max(map(abs, stored["samples"])) > 0.1, "the raw sample, not the action"
    assert {(episode.total_reward, episode.length) for episode in second.episodes} == {(6, 3)}


def test_whole_episodes_do_not_favour_short_ones():
    [(rollout, episodes, steps, _)] = collect(plan_of(Lottery, algo="reinforce", num_envs=200))
    assert len(episodes) == 200
    assert np.mean([episode.length for episode in episodes]) == pytest.approx(10.5, abs=2)
    assert sorted(rollout.valid.sum(0)) == sorted(episode.length for episode in episodes)
    assert steps == rollout.valid.sum()


def test_evaluation_does_not_favour_short_episodes_or_depend_on_its_width():
    plan = plan_of(Lottery)
    wide, narrow = (play(plan, 200, side_by_side=n).score() for n in (64, 1))
    assert wide | {"info": 0} == pytest.approx(narrow | {"info": 0})
    assert wide["length_mean"] == pytest.approx(10.5, abs=2)


def test_endless_episodes_are_cut_only_where_they_must_be():
    plan = plan_of(Counter, algo="reinforce", longest_episode=7)
    for episodes in collect(plan)[0].episodes, play(plan, 2).episodes:
        assert {(episode.length, episode.cut) for episode in episodes} == {(7, True)}
    assert collect(plan_of(Counter, longest_episode=7))[0].episodes == []
    limited = plan_of(Counter, algo="reinforce", longest_episode=7, max_episode_steps=9)
    assert {(episode.length, episode.cut) for episode in collect(limited)[0].episodes} == {
        (9, False)
    }


def test_a_slow_environment_stops_at_the_deadline():
    plan = plan_of(Counter, env_kwargs={"delay": 0.01}, rollout_steps=1000)
    [(rollout, _, steps, _)] = collect(plan, seconds=0)
    assert steps == rollout.valid.sum() == 4
    assert len(play(plan_of(Lottery), 50, seconds=0).episodes) == 1


def test_global_generators_repeat_differ_between_workers_and_are_left_alone():
    first, again = (collect(plan_of(Superstitious, workers=2))[0].rollout for _ in range(2))
    assert_same_arrays(arrays_of(first), arrays_of(again))
    assert not np.array_equal(*np.split(first.inputs["numbers"], 2, axis=1))
    plan = plan_of(Superstitious)
    np.random.seed(1)
    quiet = collect(plan, 2)[1].rollout
    assert np.random.random() == np.random.RandomState(1).random()
    evaluated = collect(plan, 2, between=lambda: play(plan, 3))
    assert_same_arrays(arrays_of(quiet), arrays_of(evaluated[1].rollout))


def test_workers_get_lambdas_and_ids_registered_at_run_time():
    class Local(Signal):
        pass

    class Around(gym.Wrapper):
        def __init__(self):
            super().__init__(gym.make("tests/Local-v0"))

    gym.register("tests/Local-v0", Local, kwargs={"prize": 5})
    for env in ("tests/Local-v0", lambda: gym.make("tests/Local-v0"), Around):
        here, there = (collect(plan_of(env, workers=n))[0].rollout for n in (0, 1))
        assert_same_arrays(arrays_of(here), arrays_of(there))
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
        collect(plan_of(Faulty, env_kwargs={"fault": fault, "after": 400}, workers=2), 30)
    if fault != "dies":  # had the run waited for its own simulators, they would be gone
        for simulator in map(psutil.Process, map(int, Path("simulators").read_text().split())):
            assert simulator.status() != psutil.STATUS_ZOMBIE
            simulator.kill()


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
