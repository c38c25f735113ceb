"""The simulator alone on every core, with random actions: the most that any trainer could get."""

import itertools
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import gymnasium as gym
from timing import report, workload

STEPS = 2000


@cache
def prepared(env_id: str) -> tuple[gym.Env, list]:
    env = gym.make(env_id, disable_env_checker=True)
    env.reset(seed=0)
    return env, [env.action_space.sample() for _ in range(STEPS)]


def run(env_id: str) -> None:
    env, actions = prepared(env_id)
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()


if __name__ == "__main__":
    cores, env_id = os.cpu_count() or 1, workload()["env"]
    with ProcessPoolExecutor(cores) as pool:
        report(lambda: list(pool.map(run, itertools.repeat(env_id, cores))), cores * STEPS)
