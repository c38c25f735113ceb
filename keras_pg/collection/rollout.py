"""What collection is asked for, and what it returns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_pg.collection.episodes import Episode
from keras_pg.policy.numpy_ops import Array
from keras_pg.policy.observations import Inputs


class Stops(NamedTuple):
    """The K steps whose s′ is not the next row: those that a time limit or the rollout cut off."""

    times: Array
    columns: Array
    inputs: Inputs  # s′ of each, [K, ...]


class Rollout(NamedTuple):
    """Time-major arrays, [T, N, ...]. A column is one environment, and flags are 0 or 1."""

    inputs: Inputs
    samples: Array  # as the policy drew them, before any clipping or rescaling
    rewards: Array
    terminated: Array  # the episode reached a final state
    truncated: Array  # the episode was stopped, as by a time limit
    valid: Array  # 0 where no step was taken
    first: Array  # an episode begins, and memory with it
    state: Array  # the policy's, before the first row: [N, state size]
    stops: Stops


class Request(NamedTuple):
    iteration: int  # keys the randomness
    noise_correlation: float = 0.0
    seconds: float = math.inf  # a slow simulator stops early after this long


class Collected(NamedTuple):
    rollout: Rollout
    episodes: list[Episode]  # those that ended
    steps: int
    furthest: int  # the most steps that an unfinished episode has taken


def firsts(fresh: np.ndarray, ended: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """[T + 1, N]: 1 after an end or a gap. `fresh` is the row that the last rollout left over."""
    return np.concatenate([fresh[None], np.maximum(ended, 1 - valid)], dtype=np.float32)


def join(parts: Sequence[Rollout], length: int, room_for_stops: int) -> Rollout:
    """Side by side, and padded to fixed shapes. A stop that is padding has the time `length`."""
    starts = np.cumsum([0, *(len(part.state) for part in parts)])

    def wide(arrays: Sequence[np.ndarray]) -> np.ndarray:
        if len(arrays) == 1 and len(arrays[0]) == length:
            return arrays[0]
        joined = np.zeros((length, starts[-1], *arrays[0].shape[2:]), arrays[0].dtype)
        for array, start in zip(arrays, starts, strict=False):
            joined[: len(array), start : start + array.shape[1]] = array
        return joined

    def listed(arrays: Sequence[np.ndarray], padding: int = 0) -> np.ndarray:
        missing = room_for_stops - sum(map(len, arrays)), *arrays[0].shape[1:]
        return np.concatenate([*arrays, np.full(missing, padding, arrays[0].dtype)])

    inputs, *steps, states, stops = zip(*parts, strict=True)
    columns = [own.columns + int(start) for own, start in zip(stops, starts, strict=False)]
    samples, rewards, terminated, truncated, valid, first = map(wide, steps)
    return Rollout(
        {name: wide([own[name] for own in inputs]) for name in inputs[0]},
        *(samples, rewards, terminated, truncated, valid, first),
        np.concatenate(states),
        Stops(
            listed([own.times for own in stops], length),
            listed(columns),
            {name: listed([own.inputs[name] for own in stops]) for name in inputs[0]},
        ),
    )
