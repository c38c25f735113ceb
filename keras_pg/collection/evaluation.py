"""Scores a policy on the real environment."""

import math
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from keras_pg.collection.environments.copies import Episode
from keras_pg.collection.environments.task import Task
from keras_pg.policy.distributions import sample
from keras_pg.policy.inference import Policy
from keras_pg.seeding import Stream, generator, reset_seeds, seeded_globals


def play_episodes(
    policy: Policy,
    task: Task,
    count: int,
    seed: int,
    *,
    stream: Stream = Stream.SCORING,
    side_by_side: int = 1,
    stochastic: bool = False,
    seconds: float = math.inf,
    after_step: Callable[[gym.Env[Any, Any]], None] | None = None,
) -> list[Episode]:
    """Plays `count` episodes on environments of their own, or as many as start within `seconds`.

    Every episode that starts is played to its end, so short ones are not favoured.
    """
    rng = generator(seed, stream)
    waiting = reset_seeds(generator(seed, stream, 0), stream, count)[::-1]
    width = min(side_by_side, count) if math.isinf(seconds) else 1
    deadline = time.monotonic() + seconds
    episodes, active = [], list(range(width))
    with seeded_globals(rng), task.open(width) as envs:
        for index in active:
            envs.reset(index, waiting.pop())
        while active:
            noise = policy.actions.noise(rng, width) if stochastic else None
            samples = sample(policy.distribution(envs.observations, np), noise, np)
            actions = policy.actions.split(policy.actions.decode(samples, np), width)
            ended = envs.step(actions, active).ended
            if after_step:
                after_step(envs.slots[0].env)
            for index, episode in ended.items():
                episodes.append(episode)
                if waiting and time.monotonic() < deadline:
                    envs.reset(index, waiting.pop())
                else:
                    active.remove(index)
    return episodes


def score(episodes: list[Episode]) -> dict[str, Any]:
    returns = np.array([episode.total_reward for episode in episodes])
    successes = [episode.success for episode in episodes if episode.success is not None]
    return {
        "episodes": len(episodes),
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "return_min": float(returns.min()),
        "length_mean": float(np.mean([episode.length for episode in episodes])),
        "terminated_share": float(np.mean([episode.terminated for episode in episodes])),
        "cut_episodes": sum(episode.cut for episode in episodes),
        "success_rate": float(np.mean(successes)) if successes else None,
    }
