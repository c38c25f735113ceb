"""Shares the environments among actors, and joins what they collect into one rollout."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from keras_pg.collection.actor import Actor, Assignment
from keras_pg.collection.environments.task import Task
from keras_pg.collection.pools.workers import WorkerPool
from keras_pg.collection.rollout import Collected, Request, join
from keras_pg.collection.stagger import LONG_EPISODE
from keras_pg.collection.twins import Trainable
from keras_pg.policy.inference import Arrays
from keras_pg.settings.config import Settings


class Pool(Protocol):
    def each(self, method: str, *arguments: Any) -> list[Any]:
        """Calls a method of every actor."""

    def close(self) -> None: ...


class InProcess:
    def __init__(self, actor: Any) -> None:
        self.actor = actor

    def each(self, method: str, *arguments: Any) -> list[Any]:
        return [getattr(self.actor, method)(*arguments)]

    def close(self) -> None:
        self.actor.close()


def rollout_length(task: Task, settings: Settings, longest: int | None = None) -> int:
    """T: the rows of a batch whose longest episode has that many steps, or the most it can have."""
    if not settings.whole_episodes:
        return settings.rollout_steps
    if longest is None or settings.backend == "compiled":
        return task.horizon
    return min(_power_of_four(longest), task.horizon)


class Collector:
    """`member` counts the collectors of an asynchronous algorithm."""

    def __init__(self, task: Task, settings: Settings, agent: Trainable, member: int = 0) -> None:
        self.task, self.settings, self.agent = task, settings, agent
        self.state: Arrays = {}  # what a checkpoint must hold; only a twin's episodes can be saved
        self._room_for_stops = 0
        jobs = _assignments(task, settings, agent, member)
        self.pool: Pool
        if settings.backend == "compiled":
            from keras_pg.collection.twins.simulation import TwinActor

            actor = TwinActor(jobs[0], settings, agent)
            self.pool, self.state = InProcess(actor), actor.state
        elif settings.cluster:
            from keras_pg.collection.pools.ray_pool import RayPool

            self.pool = RayPool(jobs, settings.cluster)
        else:
            self.pool = WorkerPool(jobs) if settings.workers else InProcess(Actor(jobs[0]))

    def collect(self, request: Request) -> Collected:
        weights = {} if self.settings.backend == "compiled" else self.agent.acting_weights()
        rollouts, episodes, steps, furthest = zip(
            *self.pool.each("collect", weights, request), strict=True
        )
        length = rollout_length(self.task, self.settings, max(len(r.valid) for r in rollouts))
        count = sum(len(rollout.state) for rollout in rollouts)
        rollout = join(rollouts, length, self._room(length, count, rollouts))
        return Collected(rollout, [e for own in episodes for e in own], sum(steps), max(furthest))

    def make_way(self) -> None:
        """Frees a simulator that evaluation could not use beside the training copy."""
        if self.task.habits.why_alone and isinstance(self.pool, InProcess):
            self.pool.close()

    def close(self) -> None:
        self.pool.close()

    def _room(self, length: int, count: int, rollouts: Sequence[Any]) -> int:
        """Enough for the stops that a time limit makes, and more once more have been seen."""
        per_column = 1 + math.ceil(length / (self.task.time_limit or length))
        usual = count * (1 if self.settings.whole_episodes else min(per_column, length))
        needed = sum(len(rollout.stops.times) for rollout in rollouts)
        room = min(usual * _power_of_four(math.ceil(max(needed, 1) / usual)), length * count)
        self._room_for_stops = max(self._room_for_stops, room)
        return self._room_for_stops


def _assignments(task: Task, settings: Settings, agent: Trainable, member: int) -> list[Assignment]:
    members = settings.async_threads if settings.algorithm.asynchronous else 1
    copies = member * settings.num_envs + np.arange(settings.num_envs)
    steps = None if settings.whole_episodes else settings.rollout_steps
    acting = dataclasses.replace(agent.blueprint, critics=())
    return [
        Assignment(
            *(task, acting, settings.seed, index),
            *(range(own[0], own[-1] + 1), members * settings.num_envs, steps),
            _scouting_steps(task, settings, members * settings.num_envs),
        )
        for index, own in enumerate(np.array_split(copies, settings.workers or 1), member)
    ]


def _scouting_steps(task: Task, settings: Settings, copies: int) -> int:
    """So that scouts take a twentieth of the run at most, and head starts a fifth."""
    actors = max(settings.workers, copies // settings.num_envs)
    most = min(task.horizon, settings.steps // (20 * actors), 2 * settings.steps // (5 * copies))
    pays = task.kind == "single" and copies > 1 and most > LONG_EPISODE * settings.rollout_steps
    return most if pays and not settings.whole_episodes else 0


def _power_of_four(least: int) -> int:
    """Sizes come in few steps, because XLA compiles the update again for each."""
    return 1 << 2 * (((least - 1).bit_length() + 1) // 2)
