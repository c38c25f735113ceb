"""What the trainer needs to know about an environment, found by trying one instance."""

from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from keras_pg.collection.environments.copies import EnvironmentBatch
from keras_pg.collection.environments.source import Source, time_limit_of
from keras_pg.collection.twins import why_no_twin
from keras_pg.errors import EnvironmentFault, UsageError
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.policy.spaces import describe, mismatch
from keras_pg.seeding import Stream, generator, seeded_globals


@dataclass(frozen=True)
class Task:
    source: Source
    observations: ObservationEncoding
    actions: ActionEncoding
    time_limit: int | None
    cut_at: int | None  # where we end an episode, if there is no time limit
    solved_at: float | None
    render_modes: tuple[str, ...]
    why_no_twin: str | None

    @property
    def horizon(self) -> int:
        """The most steps that a whole episode can have."""
        return self.time_limit or self.cut_at or 0

    def open(self, count: int, *, cut: bool = True) -> EnvironmentBatch:
        return EnvironmentBatch(self.source, self.observations, count, self.cut_at if cut else None)


def inspect_task(source: Source, longest_episode: int) -> Task:
    """Reads the spaces and takes one step, so that most mistakes show before a run is started."""
    with seeded_globals(generator(0, Stream.CONSTRUCTION)):
        env = source.make()
        try:
            task = _read(source, env, longest_episode)
        finally:
            env.close()
        del env  # some simulators allow one instance, and free it only when it is collected
        neutral = task.actions.decode(np.zeros((1, task.actions.width), np.float32), np)
        try:
            with task.open(1) as batch:
                batch.reset(0, seed=int(Stream.CONSTRUCTION))
                batch.step(task.actions.split(neutral, 1), [0])
        except EnvironmentFault as fault:
            raise UsageError(str(fault)) from None
    return task


class HasSpaces(Protocol):
    @property
    def observations(self) -> ObservationEncoding: ...

    @property
    def actions(self) -> ActionEncoding: ...


def require_same_spaces(trained: HasSpaces, task: Task, subject: str) -> None:
    differences = {
        "observation": mismatch(trained.observations.tree, task.observations.tree, bounds=False),
        "action": mismatch(trained.actions.tree, task.actions.tree, bounds=True),
    }
    for role, difference in differences.items():
        if difference:
            raise UsageError(
                f"{subject} has another {role} space than the policy: {difference}. "
                "Use an environment with the spaces that the policy is trained on."
            )


def _read(source: Source, env: gym.Env[Any, Any], longest_episode: int) -> Task:
    for name in ("observation_space", "action_space"):
        if getattr(env, name, None) is None:
            raise UsageError(f"{source.name} has no {name}. Set self.{name} in its __init__.")
    time_limit = time_limit_of(env)
    threshold = getattr(env.unwrapped.spec, "reward_threshold", None)
    return Task(
        source=source,
        observations=ObservationEncoding(describe(env.observation_space, "observation")),
        actions=ActionEncoding(describe(env.action_space, "action")),
        time_limit=time_limit,
        cut_at=None if time_limit else longest_episode,
        solved_at=float(threshold) if threshold is not None and np.isfinite(threshold) else None,
        render_modes=tuple(env.metadata.get("render_modes") or ()),
        why_no_twin=why_no_twin(source, env),
    )
