"""The generators that an environment holds: its own, its spaces' and its module's."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

GLOBALS = np.random.mtrand._rand, random._inst
GENERATORS = np.random.Generator, np.random.RandomState, random.Random


def reseed(env: Any, seed: int) -> None:
    """Copies are built alike, so those that `reset` does not seed would all draw the same."""
    for index, found in enumerate(_generators(env)):
        own = int(np.random.SeedSequence([seed, index, 1]).generate_state(1)[0])
        if isinstance(found, np.random.Generator):
            found.bit_generator.state = type(found.bit_generator)(own).state
        else:
            found.seed(own)


def watch(env: Any, seed: int) -> Callable[[], bool]:
    """Call before `reset(seed)`. The result tells whether anything has been drawn since."""

    def states(generators: Any) -> set[bytes]:
        return {pickle.dumps(_state(found)) for found in (*generators, *GLOBALS)}

    reseed(env, seed)
    just_seeded = np.random.default_rng(seed), np.random.RandomState(seed), random.Random(seed)
    unused = states([*_generators(env), *just_seeded])
    return lambda: not states(_generators(env)) <= unused


@contextmanager
def undisturbed(env: Any) -> Iterator[None]:
    """What is drawn inside leaves no mark on the generators that `env` can reach."""
    saved = [(found, _state(found)) for found in (*_generators(env), *GLOBALS)]
    yield
    for found, state in saved:
        if isinstance(found, np.random.Generator):
            found.bit_generator.state = state
        else:
            (found.setstate if isinstance(found, random.Random) else found.set_state)(state)


def _state(found: Any) -> Any:
    if isinstance(found, np.random.Generator):
        return found.bit_generator.state
    return found.getstate() if isinstance(found, random.Random) else found.get_state()


def _generators(env: Any) -> list[Any]:
    found, seen = [], {id(generator) for generator in GLOBALS}

    def visit(value: Any, depth: int) -> None:
        if id(value) in seen or isinstance(value, random.SystemRandom):
            return
        seen.add(id(value))
        if isinstance(value, GENERATORS):
            found.append(value)
        for part, further in _parts(value, depth):
            visit(part, further)

    visit(env, 1)
    return found


def _parts(value: Any, depth: int) -> list[tuple[Any, int]]:
    kind = type(value)
    if isinstance(value, gym.Space):
        inner = getattr(value, "spaces", ())
        inner = inner.values() if isinstance(inner, dict) else inner
        return [(part, 0) for part in (value.np_random, *inner)]
    if issubclass(kind, gym.Env):
        module = getattr(kind.step, "__globals__", {})
        shared = [part for space in (module, *map(vars, kind.__mro__)) for part in space.values()]
        reachable = [part for part in shared if issubclass(type(part), (*GENERATORS, gym.Space))]
        return [(part, 1) for part in (value.np_random, *vars(value).values(), *reachable)]
    if depth and not issubclass(kind, type | ModuleType | FunctionType):
        return [(part, 0) for part in getattr(value, "__dict__", {}).values()]
    return []
