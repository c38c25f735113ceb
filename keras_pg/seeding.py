"""All randomness, keyed by the run's seed and a purpose, so that none of it needs saving."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np

WORLD_SEED = 0
_ONE_AT_A_TIME = threading.RLock()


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
def seeded_globals(seed: int | np.random.Generator) -> Iterator[None]:
    """Seeds the global generators, which many environments draw from, and restores them after."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    seed = seed if isinstance(seed, int) else int(seed.integers(2**32))
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


@contextmanager
def one_world() -> Iterator[None]:
    """Gives what is drawn inside, as by an `__init__`, the same values every time, in any run."""
    # A generator that is made without a seed, `Env.np_random` too, takes one from these.
    numpy: Any = np.random.bit_generator
    python: Any = random.Random
    with _ONE_AT_A_TIME, seeded_globals(WORLD_SEED):
        bits, entropy, seed = random.Random(WORLD_SEED).getrandbits, numpy.randbits, python.seed
        numpy.randbits = bits
        python.seed = lambda self, a=None, version=2: seed(
            self, bits(64) if a is None else a, version
        )
        try:
            yield
        finally:
            numpy.randbits, python.seed = entropy, seed
