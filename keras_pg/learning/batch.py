"""A rollout as rows to learn from. A minibatch is B windows of L steps; without memory, L is 1."""

import math
from typing import Any, NamedTuple

import numpy as np

from keras_pg.backend import Tensor, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.policy.network import Features, Memory, Network

LONGEST_WINDOW = 64  # the steps that a gradient goes back through memory


class Batch(NamedTuple):
    """One row per step, time-major."""

    features: Features
    samples: Tensor
    valid: Tensor
    old_log_pi: Tensor  # of the policy that collected the step
    weights: Tensor
    targets: dict[str, Tensor]  # of each critic
    cells: dict[str, Tensor]  # each role's memory before the row, and "first" as [L, B]

    def memory(self, role: str) -> Memory | None:
        if not self.cells:
            return None
        first = self.cells["first"]
        return Memory(self.cells[role][: first.shape[1]], first)

    def windows(self, starts: Tensor) -> "Batch":
        """Those that begin at the rows `starts`, [..., B]."""
        if not self.cells:
            return Batch(*tf.nest.map_structure(lambda column: tf.gather(column, starts), self))
        steps, count = self.cells["first"].shape
        rows = starts[..., None, :] + count * tf.range(window_length(steps))[:, None]
        first = tf.gather(flat(self.cells["first"]), rows)
        rows = tf.reshape(rows, (*starts.shape[:-1], -1))
        cells = {
            role: tf.gather(self.cells[role], starts) for role in self.cells if role != "first"
        }
        plain = tf.nest.map_structure(lambda column: tf.gather(column, rows), self[:-1])
        return Batch(*plain, cells | {"first": first})  # type: ignore[call-arg]


def window_length(steps: int) -> int:
    return math.ceil(steps / math.ceil(steps / LONGEST_WINDOW))


def window_starts(valid: np.ndarray, remembers: bool) -> tuple[np.ndarray, np.ndarray]:
    """The first row of every window, and whether it holds a step. The last may overlap."""
    steps, count = valid.shape
    if not remembers:
        return np.arange(steps * count, dtype=np.int32), valid.ravel() > 0
    length = window_length(steps)
    times = np.minimum(np.arange(0, steps, length), steps - length)
    used = np.stack([valid[time : time + length].any(axis=0) for time in times])
    return (times[:, None] * count + np.arange(count)).ravel().astype(np.int32), used.ravel()


def flat(values: Any) -> Any:
    """[T, N, ...] to [T · N, ...]."""
    return tf.nest.map_structure(
        lambda part: tf.reshape(part, (part.shape[0] * part.shape[1], *part.shape[2:])), values
    )


def rows_of(network: Network, rollout: Rollout, critic_states: dict[str, Tensor]) -> Batch:
    """With nothing computed yet, and with memory only as it stood before the first row."""
    samples, valid, size = flat(rollout.samples), flat(rollout.valid), network.blueprint.memory_size
    previous, cells = None, {}
    if size:
        taken = preceded_by(rollout.state[:, size:], network.as_previous(samples))
        previous = taken * (1 - flat(rollout.first))[:, None]
        cells = {"first": rollout.first, "policy": rollout.state[:, :size], **critic_states}
    features, blank = network.features(flat(rollout.inputs), previous), tf.zeros_like(valid)
    return Batch(features, samples, valid, blank, blank, {}, cells)


def preceded_by(start: Tensor, after_each: Tensor) -> Tensor:
    """What stood before each row, from the N that began and what stood after each."""
    return tf.concat([start, after_each[: -start.shape[0]]], axis=0)
