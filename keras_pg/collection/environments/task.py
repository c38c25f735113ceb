"""What the trainer needs to know about an environment, found by trying it."""

import dataclasses
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_pg.collection.environments import wrappers
from keras_pg.collection.environments.batch import Environments, Misstep
from keras_pg.collection.environments.copies import Copies
from keras_pg.collection.environments.encoding import find_encodings, needed_origin
from keras_pg.collection.environments.info import InfoReader
from keras_pg.collection.environments.kinds import Kind, kind_of
from keras_pg.collection.environments.parallel import Parallel
from keras_pg.collection.environments.probe import Habits, Probe
from keras_pg.collection.environments.source import Source
from keras_pg.collection.environments.vector import Vector
from keras_pg.collection.twins import why_no_twin
from keras_pg.errors import EnvironmentFault, UsageError
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.policy.spaces import BadObservation, mismatch
from keras_pg.seeding import Stream, generator, seeded_globals
from keras_pg.settings.config import Config

ADAPTERS: dict[Kind, Any] = {"single": Copies, "vector": Vector, "parallel": Parallel}


@dataclass(frozen=True)
class Task:
    source: Source
    observations: ObservationEncoding
    actions: ActionEncoding
    time_limit: int | None
    horizon: int  # the most steps that a whole episode can have
    solved_at: float | None
    render_modes: tuple[str, ...]
    why_no_twin: str | None
    running_statistics: str | None  # a wrapper that keeps some
    habits: Habits
    kind: Kind
    columns: int  # of one instance: its agents, or the environments that it batches
    log_info: tuple[str, ...]
    offered_info: tuple[str, ...] = ()  # the keys that the first steps showed, if any is logged

    @property
    def agents(self) -> int:
        return self.columns if self.kind == "parallel" else 1

    @property
    def fixed_width(self) -> int | None:
        """Of a `VectorEnv` whose size is not ours to choose."""
        is_fixed = self.kind == "vector" and "num_envs" not in self.source.batch_arguments
        return self.columns if is_fixed else None

    @property
    def fingerprint(self) -> str:
        """Of the user's code and of what it does. Either part may be empty."""
        return f"{self.source.code}:{self.habits.behaviour}"

    def open(self, count: int, seed: int = 0, turns: tuple[int, int] | None = None) -> Environments:
        """In training, `turns` has the number of the first copy, and how many the run has."""
        with ExitStack() as unfinished:
            made = (
                self.source.make(count, seed) for _ in range(1 if self.kind == "vector" else count)
            )
            envs = [unfinished.enter_context(closing(env)) for env in made]
            unfinished.pop_all()
        return self.batch(envs, turns)

    def batch(self, envs: list[Any], turns: tuple[int, int] | None = None) -> Environments:
        reader = InfoReader(self.log_info)
        adapter = ADAPTERS[self.kind](envs, self.observations, self.actions, reader)
        if turns and self.habits.walks:
            adapter.take_turns(*turns)
        if self.kind == "parallel":
            adapter.limit, adapter.horizon = self.time_limit, self.horizon
        return Environments(self.source.name, adapter, self.observations, self.horizon)

    def read_as(self, trained: "Blueprint | Task", subject: str) -> "Task":
        """The same task, with its observations stored as a policy expects them."""
        ours, theirs = self.observations, trained.observations
        differences = {
            "observation space": mismatch(theirs.tree, ours.tree, bounds=False),
            "action space": mismatch(trained.actions.tree, self.actions.tree, bounds=True),
        }
        if theirs.mask and theirs.mask != ours.mask:
            found = ours.mask.origin if ours.mask else "none"
            differences["action mask"] = f"expected {theirs.mask.origin}, found {found}"
        for role, difference in differences.items():
            if difference:
                raise UsageError(
                    f"{subject} has another {role} than the policy: {difference}. "
                    "Use an environment with the spaces that the policy is trained on."
                )
        return dataclasses.replace(self, observations=theirs)


def same_environment(one: str | None, other: str | None) -> bool:
    """Whether two fingerprints agree in all that both know."""
    parts = zip((one or ":").split(":"), (other or ":").split(":"), strict=True)
    return all(a == b or not (a and b) for a, b in parts)


def inspect_task(source: Source, config: Config, *, several: bool = True) -> Task:
    """Shows most mistakes before a run is started. Unless `several`, it makes only one copy."""
    with seeded_globals(generator(0, Stream.CONSTRUCTION)), ExitStack() as stack:
        env = stack.enter_context(closing(source.make()))
        try:
            task = _read(source, env, config)
        except (Misstep, BadObservation, SystemExit) as error:
            problem = "it called sys.exit()" if isinstance(error, SystemExit) else error
            raise UsageError(
                f"{source.name}, at its first reset: {problem}. "
                "Correct the environment, or convert it with --wrapper."
            ) from None
        try:
            probe = Probe(task.batch([env]), task.actions)
        except EnvironmentFault as fault:
            raise UsageError(str(fault)) from None
        trusted = task.kind != "single" or source.is_plain_stock
        habits = probe.habits((lambda: task.open(1)) if several else None, trusted)
    habits = habits._replace(seems_fixed=habits.seems_fixed and task.kind != "parallel")
    encoding, offered = task.observations, tuple(sorted(map(str, probe.envs.adapter.info.offered)))
    origin = needed_origin(encoding, np.array(probe.trial)[:, : encoding.reals])
    encoding = ObservationEncoding(encoding.tree, encoding.pictures, encoding.mask, origin)
    return dataclasses.replace(task, observations=encoding, habits=habits, offered_info=offered)


def _read(source: Source, env: Any, config: Config) -> Task:
    kind = kind_of(type(env), source.name)
    seen = ADAPTERS[kind].glimpse(env, int(Stream.CONSTRUCTION))
    time_limit = source.max_episode_steps if kind == "parallel" else wrappers.time_limit_of(env)
    observations, actions = find_encodings(source.name, seen, config)
    return Task(
        source,
        observations,
        actions,
        time_limit=time_limit,
        horizon=time_limit or config.longest_episode,
        solved_at=wrappers.registered_threshold(env),
        render_modes=tuple(getattr(env, "metadata", {}).get("render_modes") or ()),
        why_no_twin=why_no_twin(source, env, observations.takes_mask)
        if kind == "single"
        else "it is a batch",
        running_statistics=wrappers.running_statistics(env),
        habits=Habits(),
        kind=kind,
        columns=seen.columns,
        log_info=config.log_info,
    )
