"""Collects on a twin: policy, physics and resets in one loop that XLA compiles."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keras_pg.backend import Tensor, compiled, tf
from keras_pg.collection.actor import Assignment
from keras_pg.collection.environments.task import Task
from keras_pg.collection.episodes import Tally
from keras_pg.collection.noise import hold
from keras_pg.collection.rollout import Collected, Request, Rollout, Stops, firsts
from keras_pg.collection.stagger import due_for_restart
from keras_pg.collection.twins import Trainable, load_twin
from keras_pg.errors import EnvironmentFault
from keras_pg.policy import numpy_ops, tensor_ops
from keras_pg.policy.inference import Arrays
from keras_pg.policy.observations import Inputs
from keras_pg.seeding import Stream, generator
from keras_pg.settings.config import Settings


class Step(NamedTuple):
    """One step of every environment."""

    samples: Tensor
    rewards: Tensor
    terminated: Tensor
    physics: Tensor  # the twin's state afterwards
    memory: Tensor  # and the policy's


def tensor_seed(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**30, size=2, dtype=np.int32)


class Simulation:
    """The policy acting on a twin."""

    def __init__(self, task: Task, agent: Trainable) -> None:
        self.task, self.agent, self.twin = task, agent, load_twin(task.source)

    def compile(self, function: Callable[..., Any], *shape: Any) -> Any:
        """Runs on a shipped twin share what is compiled."""
        stock_id = self.task.source.stock_id
        return self.agent.traced(
            compiled(function), stock_id and (function.__name__, stock_id, shape)
        )

    def observe(self, physics: Tensor) -> Inputs:
        twin: Any = self.twin
        mask = twin.action_masks(physics) if self.task.observations.takes_mask else None
        return self.task.observations.from_tensors(tensor_ops, twin.observe(physics), mask)

    def step(self, physics: Tensor, memory: Tensor, noise: Any, seed: Tensor, time: Tensor) -> Step:
        samples, memory = self.agent.network.act(self.observe(physics), memory, noise)
        actions = self.task.actions.decode(tensor_ops, samples)
        after, *outcome = self.twin.step(physics, actions, seed + tf.stack([0, 1 + time]))
        rewards, terminated = (
            tf.reshape(tf.cast(x, tf.float32), physics.shape[:1]) for x in outcome
        )
        return Step(samples, rewards, terminated, after, memory)


class TwinActor:
    """`state` is all that it carries, so a resumed run goes on exactly."""

    def __init__(self, assignment: Assignment, settings: Settings, agent: Trainable) -> None:
        self.job, task = assignment, assignment.task
        self.simulation, self.count = Simulation(task, agent), len(assignment.copies)
        self.once, self.steps = settings.whole_episodes, assignment.rollout_steps or task.horizon
        self.limit = task.horizon if self.once else task.time_limit or np.inf
        rng = generator(settings.seed, Stream.CONSTRUCTION, assignment.index)
        self.state: Arrays = {
            "physics": self._starts(self.count, rng),
            "length": np.zeros(self.count),
            "total_reward": np.zeros(self.count),
            "noise": task.actions.noise(numpy_ops, rng, self.count),
        }
        if size := agent.blueprint.state_size:
            self.state["memory"] = np.zeros((self.count, size), np.float32)
        self._unroll = self.simulation.compile(self.unroll, self.limit, self.once)

    def collect(self, _: Arrays, request: Request) -> Collected:
        job, state, tally = self.job, self.state, Tally(self.count)
        rng = generator(job.seed, Stream.TRAINING, job.index, request.iteration)
        fresh = job.task.actions.noise(numpy_ops, rng, self.steps, self.count)
        noise = hold(rng, fresh, state["noise"], request.noise_correlation)
        memory = state.get("memory", np.zeros((self.count, 0), np.float32)) * (not self.once)
        if not self.once:
            tally.length, tally.total_reward = state["length"], state["total_reward"]
        carried = state["physics"], memory, tally.length.astype(np.float32)
        before, after, record, physics, kept = self._unroll(carried, noise, tensor_seed(rng))
        samples, (rewards, terminated, truncated, valid) = record[0], record[1]
        if not all(np.isfinite(x).all() for x in (rewards, before["numbers"])):
            raise self._not_finite(request)

        if "mask" in before:
            shown = {name: array[valid > 0] for name, array in before.items()}
            if problem := job.task.observations.first_problem(shown):
                raise EnvironmentFault(f"In the twin of {job.task.source.name}, {problem[1]}.")
        first = firsts(tally.length == 0, terminated + truncated, valid)
        cut_off = truncated * valid > 0
        cut_off[-1] |= first[-1] == 0
        times, columns = (axis.astype(np.int32) for axis in np.nonzero(cut_off))
        finals = job.task.observations.unstuck({n: a[times, columns] for n, a in after.items()})
        if not np.isfinite(finals["numbers"]).all():
            raise self._not_finite(request)
        flags = terminated, truncated, valid, first[:-1]
        rollout = Rollout(before, samples, rewards, *flags, memory, Stops(times, columns, finals))
        cut = zip(*np.nonzero(truncated * (job.task.time_limit is None)), strict=True)
        episodes = tally.add(rewards, *flags[:3], {place: {"cut": True} for place in cut})

        if not self.once and job.task.time_limit:
            age = (request.iteration + 1) * self.steps
            due = due_for_restart(tally.length, age, self.steps, job.task.time_limit, job.places)
            if due.size:
                physics[due], kept[due] = self._starts(self.count, rng)[due], 0
                tally.forget(due)
        state.update(physics=physics, noise=noise[-1])
        state.update(length=tally.length, total_reward=tally.total_reward)
        state.update({"memory": kept} if kept.size else {})
        return Collected(rollout, episodes, int(valid.sum()), int(tally.length.max()))

    def unroll(self, carried: tuple[Tensor, ...], noise: Tensor, seed: Tensor) -> tuple[Any, ...]:
        simulation, steps, count = self.simulation, self.steps, self.count
        # Drawing every start that might be needed is cheaper than drawing inside the loop.
        starts = tf.reshape(simulation.twin.reset(steps * count, seed), (steps, count, -1))
        if self.once:
            carried = starts[-1], *carried[1:]
        widths = [starts.shape[-1], starts.shape[-1], simulation.task.actions.width, 3]

        def advance(time: Tensor, carried: tuple[Tensor, ...], log: tf.TensorArray) -> tuple:
            physics, memory, length = carried[0], carried[1], carried[2] + 1
            step = simulation.step(physics, memory, noise[time], seed, time)
            goes_on = (step.terminated == 0) & (length < self.limit)
            carried = (
                tf.where(goes_on[:, None], step.physics, starts[time]),
                tf.where(goes_on[:, None], step.memory, 0.0),
                tf.where(goes_on, length, 0.0),
            )
            outcome = (part[:, None] for part in (step.rewards, step.terminated, length))
            row = tf.concat([physics, step.physics, step.samples, *outcome], axis=1)
            return time + 1, carried, log.write(time, row)

        log = tf.TensorArray(tf.float32, steps, element_shape=(count, sum(widths)))
        _, carried, log = tf.while_loop(lambda time, *_: time < steps, advance, (0, carried, log))
        *states, samples, outcome = tf.split(log.stack(), widths, axis=-1)
        rewards, terminated, length = tf.unstack(outcome, axis=-1)
        truncated = tf.cast(length >= self.limit, tf.float32) * (1 - terminated)
        valid = tf.ones_like(rewards)
        if self.once:  # the first episode is the one whose length equals the time
            valid = tf.cast(length == tf.range(1.0, steps + 1)[:, None], tf.float32)
        before, after = (
            tf.nest.map_structure(
                lambda rows: tf.reshape(rows, (steps, count, *rows.shape[1:])),
                simulation.observe(tf.reshape(part, (steps * count, -1))),
            )
            for part in states
        )
        record = samples, tf.stack([rewards, terminated, truncated, valid])
        return before, after, record, *carried[:2]

    def close(self) -> None:
        """A twin holds nothing open."""

    def _starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.array(self.simulation.twin.reset(count, tensor_seed(rng)))

    def _not_finite(self, request: Request) -> EnvironmentFault:
        return EnvironmentFault(
            f"The twin of {self.job.task.source.name} gave a reward or observation that is not "
            f"finite, in iteration {request.iteration}. Correct it, or use --backend gymnasium."
        )
