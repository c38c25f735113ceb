"""What collectors are asked for, and what they return."""

import math
from typing import NamedTuple, Protocol

from keras_pg.collection.environments.copies import Episode
from keras_pg.policy.distributions import Array
from keras_pg.policy.inference import Arrays


class Rollout(NamedTuple):
    """Time-major float32 arrays, [T, N, ...]. Flags are 0 or 1."""

    observations: Array
    samples: Array  # as the policy drew them, before any clipping or rescaling
    rewards: Array
    next_observations: Array  # the true ones, even where the environment was then reset
    terminated: Array  # the episode reached a final state
    truncated: Array  # the episode was stopped, as by a time limit
    valid: Array  # 0 for padding, which follows an environment's last real step


class Request(NamedTuple):
    iteration: int  # keys the randomness
    noise_correlation: float = 0.0
    seconds: float = math.inf  # a slow simulator stops early after this long


class Collected(NamedTuple):
    rollout: Rollout
    episodes: list[Episode]  # those that ended
    steps: int


class Collector(Protocol):
    state: Arrays  # what a checkpoint must hold for collection to go on exactly

    def collect(self, request: Request) -> Collected: ...

    def close(self) -> None: ...
