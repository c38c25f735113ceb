"""Collects through Gymnasium: shares the environments among actors and joins their segments."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from keras_pg.collection.actor import Actor, Assignment
from keras_pg.collection.environments.task import Task
from keras_pg.collection.pools.workers import WorkerPool
from keras_pg.collection.rollout import Collected, Request, Rollout
from keras_pg.policy.inference import Arrays
from keras_pg.settings.config import Config


class Pool(Protocol):
    def collect(self, weights: Arrays, request: Request) -> list[Collected]: ...

    def close(self) -> None: ...


class InProcess:
    def __init__(self, assignment: Assignment) -> None:
        self.actor = Actor(assignment)

    def collect(self, weights: Arrays, request: Request) -> list[Collected]:
        return [self.actor.collect(weights, request)]

    def close(self) -> None:
        self.actor.close()


class ActorCollector:
    def __init__(
        self, task: Task, config: Config, read_weights: Callable[[], Arrays], first_index: int = 0
    ) -> None:
        self.state: Arrays = {}  # episodes in progress cannot be saved
        self.read_weights, self.horizon = read_weights, task.horizon
        self.rollout_steps = None if config.whole_episodes else config.rollout_steps
        shares = np.array_split(np.arange(config.num_envs), config.workers or 1)
        assignments = [
            Assignment(task, config.activation, config.seed, index, len(share), self.rollout_steps)
            for index, share in enumerate(shares, first_index)
        ]
        self.pool: Pool
        if config.cluster:
            from keras_pg.collection.pools.ray_pool import RayPool

            self.pool = RayPool(assignments, config.cluster)
        elif config.workers:
            self.pool = WorkerPool(assignments)
        else:
            self.pool = InProcess(assignments[0])

    def collect(self, request: Request) -> Collected:
        parts = self.pool.collect(self.read_weights(), request)
        longest = max(len(part.rollout.rewards) for part in parts)
        length = self.rollout_steps or min(padded_length(longest), self.horizon)
        columns = zip(*(part.rollout for part in parts), strict=True)
        return Collected(
            Rollout(*(side_by_side(column, length) for column in columns)),
            [episode for part in parts for episode in part.episodes],
            sum(part.steps for part in parts),
        )

    def close(self) -> None:
        self.pool.close()


def padded_length(steps: int) -> int:
    """The next power of 4, because XLA compiles the update again for each new length."""
    return 1 << 2 * (((steps - 1).bit_length() + 1) // 2)


def side_by_side(arrays: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Joins [steps, environments, ...] arrays along the environments, padding with zeros."""
    count = sum(array.shape[1] for array in arrays)
    joined, start = np.zeros((length, count, *arrays[0].shape[2:]), np.float32), 0
    for array in arrays:
        joined[: len(array), start : start + array.shape[1]] = array
        start += array.shape[1]
    return joined
