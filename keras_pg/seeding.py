"""All randomness, keyed by the run's seed and a purpose, so that none of it needs saving."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    TRAINING = 0
    SELECTION = 1
    SCORING = 2
    CONSTRUCTION = 3
    WEIGHTS = 4
    UPDATE = 5


def generator(seed: int, stream: Stream, *keys: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(stream), *keys)))


def reset_seeds(rng: np.random.Generator, stream: Stream, count: int) -> list[int]:
    """Seeds for `env.reset`. The low bits hold the stream, so two streams never share one."""
    return [int(draw) * 8 + stream for draw in rng.integers(2**28, size=count)]


@contextmanager
def seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Seeds the global generators, which many environments draw from, and restores them after."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(rng.integers(2**32))
    random.seed(int(rng.integers(2**32)))
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
