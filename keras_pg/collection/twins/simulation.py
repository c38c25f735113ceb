"""Collects on a twin: policy, physics and resets in one loop that XLA compiles."""

from typing import NamedTuple

import numpy as np

from keras_pg.backend import Tensor, compiled, direct, tf
from keras_pg.collection.environments.copies import Episode
from keras_pg.collection.environments.task import Task
from keras_pg.collection.rollout import Collected, Request, Rollout
from keras_pg.collection.twins import load_twin
from keras_pg.errors import EnvironmentFault
from keras_pg.policy import tensor_ops
from keras_pg.policy.distributions import sample
from keras_pg.policy.inference import Arrays
from keras_pg.policy.network import PolicyNetwork
from keras_pg.policy.noise import hold
from keras_pg.policy.spaces import part_at
from keras_pg.seeding import Stream, generator
from keras_pg.settings.config import Config


class Step(NamedTuple):
    """One step of every environment."""

    state: Tensor
    samples: Tensor
    rewards: Tensor
    next_state: Tensor
    terminated: Tensor
    length: Tensor  # of the episode so far, this step included
    total_reward: Tensor


def tensor_seed(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**30, size=2, dtype=np.int32)


def step_seed(seed: Tensor, time: Tensor) -> Tensor:
    return seed + tf.stack([0, 1 + time])


class Simulation:
    """The policy acting on a twin."""

    def __init__(self, task: Task, policy: PolicyNetwork) -> None:
        self.task, self.policy, self.twin = task, policy, load_twin(task.source)

    def observe(self, state: Tensor) -> Tensor:
        observation, encoding = self.twin.observe(state), self.task.observations
        values = [
            tf.cast(part_at(observation, path), tf.int64 if leaf.discrete else tf.float32)
            for path, leaf, _ in encoding.parts
        ]
        return encoding.join(values, tensor_ops)

    def step(
        self, state: Tensor, length: Tensor, total: Tensor, noise: Tensor | None, seed: Tensor
    ) -> Step:
        distribution = self.policy(self.policy.features(self.observe(state)))
        samples = sample(distribution, noise, tensor_ops)
        actions = self.task.actions.decode(samples, tensor_ops)
        next_state, rewards, terminated = self.twin.step(state, actions, seed)
        rewards = tf.reshape(tf.cast(rewards, tf.float32), length.shape)
        terminated = tf.reshape(tf.cast(terminated, tf.float32), length.shape)
        return Step(state, samples, rewards, next_state, terminated, length + 1, total + rewards)

    def episodes(self, totals: np.ndarray, lengths: np.ndarray, ends: np.ndarray) -> list[Episode]:
        cut_at = self.task.cut_at
        return [
            Episode(total, int(length), bool(terminated), length == cut_at and not terminated)
            for total, length, terminated in np.stack([totals, lengths, ends], axis=1).tolist()
        ]


class CompiledCollector:
    def __init__(self, task: Task, config: Config, policy: PolicyNetwork, index: int = 0) -> None:
        self.simulation, self.config, self.index = Simulation(task, policy), config, index
        self.steps = task.horizon if config.whole_episodes else config.rollout_steps
        self.limit = task.horizon if config.whole_episodes else task.time_limit or np.inf
        rng = generator(config.seed, Stream.CONSTRUCTION, index)
        self.state: Arrays = {
            "physics": self.simulation.twin.reset(config.num_envs, tensor_seed(rng)).numpy(),
            "length": np.zeros(config.num_envs, np.float32),
            "total_reward": np.zeros(config.num_envs, np.float32),
            "noise": task.actions.noise(rng, config.num_envs),
        }
        self._unroll = direct(compiled(self.unroll))

    def collect(self, request: Request) -> Collected:
        task, state = self.simulation.task, self.state
        rng = generator(self.config.seed, Stream.TRAINING, self.index, request.iteration)
        fresh = task.actions.noise(rng, self.steps, self.config.num_envs)
        noise = hold(rng, fresh, state["noise"], request.noise_correlation)
        carried = state["physics"], state["length"], state["total_reward"]
        rollout, carried, tally, finite = self._unroll(carried, noise, tensor_seed(rng))
        if not finite.numpy():
            raise EnvironmentFault(
                f"The twin of {task.source.name} gave a reward or observation that is not finite, "
                f"in iteration {request.iteration}. Correct it, or use --backend gymnasium."
            )
        physics, length, total = (part.numpy() for part in carried)
        self.state = {
            "physics": physics,
            "length": length,
            "total_reward": total,
            "noise": noise[-1],
        }
        valid, ended, *outcomes = tally.numpy()
        episodes = self.simulation.episodes(*(outcome[ended > 0] for outcome in outcomes))
        return Collected(rollout, episodes, int(np.count_nonzero(valid)))

    def unroll(
        self, carried: tuple[Tensor, ...], noise: Tensor, seed: Tensor
    ) -> tuple[Rollout, tuple[Tensor, ...], Tensor, Tensor]:
        simulation, steps, count = self.simulation, self.steps, self.config.num_envs
        # Drawing every start that might be needed is cheaper than drawing inside the loop.
        starts = tf.reshape(simulation.twin.reset(steps * count, seed), (steps, count, -1))
        if self.config.whole_episodes:
            carried = starts[-1], tf.zeros(count), tf.zeros(count)
        widths = [starts.shape[-1], simulation.task.actions.width, 1, starts.shape[-1], 1, 1, 1]

        def advance(time: Tensor, carried: tuple[Tensor, ...], log: tf.TensorArray) -> tuple:
            state, length, total = carried
            step = simulation.step(state, length, total, noise[time], step_seed(seed, time))
            goes_on = (step.terminated == 0) & (step.length < self.limit)
            carried = (
                tf.where(goes_on[:, None], step.next_state, starts[time]),
                tf.where(goes_on, step.length, 0.0),
                tf.where(goes_on, step.total_reward, 0.0),
            )
            record = tf.concat([tf.reshape(part, (count, -1)) for part in step], axis=1)
            return time + 1, carried, log.write(time, record)

        log = tf.TensorArray(tf.float32, steps, element_shape=(count, sum(widths)))
        _, carried, log = tf.while_loop(lambda time, *_: time < steps, advance, (0, carried, log))
        state, samples, rewards, next_state, *flags = tf.split(log.stack(), widths, axis=-1)
        rewards, terminated, length, total = (part[..., 0] for part in (rewards, *flags))
        truncated = tf.cast(length >= self.limit, tf.float32) * (1 - terminated)
        valid = tf.ones_like(rewards)
        if self.config.whole_episodes:  # the first episode is the one whose length equals the time
            valid = tf.cast(length == tf.range(1.0, steps + 1)[:, None], tf.float32)
        before, after = (
            tf.reshape(
                simulation.observe(tf.reshape(part, (steps * count, -1))), (steps, count, -1)
            )
            for part in (state, next_state)
        )
        rollout = Rollout(before, samples, rewards, after, terminated, truncated, valid)
        tally = tf.stack([valid, valid * (terminated + truncated), total, length, terminated])
        finite = [tf.reduce_all(tf.math.is_finite(part)) for part in (before, rewards, after)]
        return rollout, carried, tally, tf.reduce_all(finite)

    def close(self) -> None:
        """A twin holds nothing open."""


class CompiledEvaluator:
    """Plays the same `count` starts to their end, with the policy's most likely actions."""

    def __init__(self, task: Task, policy: PolicyNetwork, count: int, seed: int) -> None:
        self.simulation, self.count = Simulation(task, policy), count
        self.seed = tensor_seed(generator(seed, Stream.SELECTION))
        self._play = compiled(self.play)

    def __call__(self) -> list[Episode]:
        return self.simulation.episodes(*(part.numpy() for part in self._play(self.seed)))

    def play(self, seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        def unfinished(time: Tensor, state: Tensor, *tally: Tensor) -> Tensor:
            return (time < self.simulation.task.horizon) & tf.reduce_any(tally[-1] == 0)

        def advance(
            time: Tensor, state: Tensor, total: Tensor, length: Tensor, ends: Tensor
        ) -> tuple:
            step = self.simulation.step(state, length, total, None, step_seed(seed, time))
            over = ends > 0
            return (
                time + 1,
                tf.where(over[:, None], state, step.next_state),
                tf.where(over, total, step.total_reward),
                tf.where(over, length, step.length),
                tf.maximum(ends, step.terminated),
            )

        zeros = tf.zeros(self.count)
        start = 0, self.simulation.twin.reset(self.count, seed), zeros, zeros, zeros
        _, _, totals, lengths, ends = tf.while_loop(unfinished, advance, start)
        return totals, lengths, ends
