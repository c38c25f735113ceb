"""Short trials that show whether the copies of an environment can stand in for each other."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from keras_pg.collection.environments import randomness
from keras_pg.collection.environments.batch import Environments
from keras_pg.policy import numpy_ops
from keras_pg.policy.actions import ActionEncoding
from keras_pg.seeding import Stream, generator, reset_seeds, seeded_globals

STEPS, FEWEST_STEPS, SECONDS_PER_TRIAL, OTHER_SEEDS = 24, 3, 0.08, 8

Trial = list[np.ndarray]  # after the reset and each step: the numbers, then all else that was seen


class Habits(NamedTuple):
    why_alone: str | None = None  # why a process can hold only one copy
    walks: bool = False  # each reset moves on through its data
    in_sequence: bool = False  # an episode may depend on those before it
    seems_fixed: bool = False  # no seed made a difference
    worlds_differ: bool = False  # copies disagree, though each repeats itself
    reward_hidden: bool = False  # from two starts, the same actions only cost, and alike
    always_costs: bool = False  # every reward in those trials was negative
    ends_soon: bool = False  # an episode ended in a trial
    behaviour: str = ""  # a digest of one trial, if it can be repeated
    seconds: float = 0.0  # for a reset and one step


class Probe:
    """The first reset and step must work. What goes wrong later is left for training to report."""

    def __init__(self, envs: Environments, actions: ActionEncoding) -> None:
        self.envs, self.actions, self.saw_an_end = envs, actions, False
        self.seeds = reset_seeds(
            generator(0, Stream.CONSTRUCTION), Stream.CONSTRUCTION, 1 + OTHER_SEEDS
        )
        began = time.monotonic()
        with seeded_globals(self.seeds[0]):
            steps = self._steps(envs, self.seeds[0])
            self.trial = [next(steps)]
            self.counters = _counters(envs.first)
            self.trial.append(next(steps))
            self.seconds, self.sound = time.monotonic() - began, False
            with suppress(Exception):
                for seen in islice(steps, STEPS - 1):
                    self.trial.append(seen)
                    late = time.monotonic() - began > SECONDS_PER_TRIAL
                    if late and len(self.trial) > FEWEST_STEPS:
                        break
                self.sound = True
        self.is_quick = time.monotonic() - began < SECONDS_PER_TRIAL

    def habits(self, open_another: Callable[[], Environments] | None, trusted: bool) -> Habits:
        """`trusted` copies are known to be independent. Without `open_another`, there is one."""
        with suppress(Exception):
            if self.sound:
                return self._habits(open_another, trusted)._replace(seconds=self.seconds)
        return Habits(in_sequence=True, seconds=self.seconds)

    def _habits(self, open_another: Callable[[], Environments] | None, trusted: bool) -> Habits:
        first, seed = self.trial, self.seeds[0]
        again = [] if trusted else [self._run(self.envs, seed) for _ in range(1 + self.is_quick)]
        repeats = all(_alike(first, trial) for trial in again)
        counts = not trusted and self.counters != self._counters_after_reset
        others = self.seeds[1 : None if self.is_quick else 2]
        elsewhere = self._run(self.envs, others[0])
        trials = chain([elsewhere], (self._run(self.envs, other) for other in others[1:]))
        fixed = repeats and all(_alike(first, trial) for trial in trials)
        rewards = np.array([first, elsewhere])[..., self.envs.encoding.width]
        habits = Habits(
            seems_fixed=fixed,
            in_sequence=counts or not repeats,
            reward_hidden=_alike(*rewards) and rewards.max() <= 0,
            always_costs=rewards[:, 1:].max() < 0,
            ends_soon=self.saw_an_end,
        )
        if trusted:
            return habits
        digest = _digest(first) if self.is_quick else ""
        if open_another is None:
            return habits._replace(in_sequence=True, behaviour=digest * repeats)
        alone = habits._replace(in_sequence=True, behaviour=digest * repeats)
        try:
            another = open_another()
        except Exception as error:
            return alone._replace(why_alone=f"a second copy raised {error!r:.200}")
        with closing(another):
            if another.first.unwrapped is self.envs.first.unwrapped:
                return alone._replace(why_alone="it is always the same object")
            try:
                another.reset([int(Stream.CONSTRUCTION)], once=False)  # as the first copy was
                in_company = self._run(another, seed, beside=self.envs)
            except Exception as error:
                return alone._replace(why_alone=f"beside a second copy, it raised {error!r:.200}")
            if _alike(first, in_company):
                return habits._replace(walks=not repeats, behaviour=digest)
            if repeats and _alike(in_company, self._run(another, seed)):
                return habits._replace(worlds_differ=True, seems_fixed=False)
        return alone._replace(why_alone="two copies disturb each other") if repeats else habits

    def _run(self, envs: Environments, seed: int, beside: Environments | None = None) -> Trial:
        trial: Trial = []
        company = self._steps(beside, self.seeds[1], 1) if beside else iter(())
        with seeded_globals(seed):
            for seen in islice(self._steps(envs, seed), len(self.trial)):
                if not trial:
                    self._counters_after_reset = _counters(envs.first)
                trial.append(seen)
                if beside:
                    with randomness.undisturbed(envs.first):
                        next(company)
        return trial

    def _steps(self, envs: Environments, seed: int, style: int = 0) -> Iterator[np.ndarray]:
        """Random legal actions, which `style` decides, over as many episodes as it takes."""
        rng, reward = generator(style, Stream.CONSTRUCTION), np.zeros(1)
        envs.reset([seed] * envs.copies, once=False)
        while True:
            rest = [
                a[0].astype(float).ravel() for name, a in envs.inputs.items() if name != "numbers"
            ]
            yield np.concatenate([envs.inputs["numbers"][0], reward[:1], *rest])
            samples = _random_samples(self.actions, rng, envs.count, envs.inputs.get("mask"))
            _, reward, _, ends, _ = envs.step(self.actions.decode(numpy_ops, samples))
            self.saw_an_end |= bool(ends)


def _random_samples(
    actions: ActionEncoding, rng: np.random.Generator, count: int, mask: np.ndarray | None
) -> np.ndarray:
    reals = rng.uniform(-0.6, 0.6, (count, actions.gaussians))
    if mask is None:
        choices = list(rng.integers(actions.options, size=(count, actions.categoricals)).T)
    else:
        keenness = np.split(mask + rng.random(mask.shape), np.cumsum(actions.options), axis=1)
        choices = [own.argmax(axis=1) for own in keenness[:-1]]
    return np.column_stack([reals, *choices]).astype(np.float32)


def _alike(one: Trial | np.ndarray, other: Trial | np.ndarray) -> bool:
    return np.allclose(one, other, rtol=1e-5, atol=0)


def _digest(trial: Trial) -> str:
    """To three digits, which other machines' rounding seldom reaches."""
    fractions, powers = np.frexp(trial)
    return hashlib.sha256(np.ldexp(fractions.round(3), powers).tobytes()).hexdigest()[:16]


def _counters(env: Any) -> dict[str, int]:
    return {name: value for name, value in vars(env.unwrapped).items() if type(value) is int}
