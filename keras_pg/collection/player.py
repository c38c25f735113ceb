"""A policy acting on a batch of environments, for training and evaluation alike."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from keras_pg.collection.environments.batch import End, Environments
from keras_pg.collection.episodes import Tally
from keras_pg.collection.rollout import Collected, Rollout, Stops, firsts
from keras_pg.policy import numpy_ops
from keras_pg.policy.inference import Policy
from keras_pg.policy.observations import Inputs


class Player:
    """Carries each column's memory and unfinished episode from one call of `play` to the next."""

    def __init__(self, envs: Environments, state_size: int) -> None:
        self.envs, self.tally = envs, Tally(envs.count)
        self.state = np.zeros((envs.count, state_size), np.float32)
        self.fresh = np.ones(envs.count, np.float32)

    def reset(self, seeds: Sequence[int | None], *, once: bool) -> None:
        self.envs.reset(seeds, once=once)
        self._forget(slice(None))

    def restart(self, columns: Sequence[int]) -> None:
        self._forget(self.envs.restart(columns))

    def play(
        self,
        policy: Policy,
        noises: Iterable[np.ndarray | None],
        deadline: float = math.inf,
        after_step: Callable[[], None] | None = None,
    ) -> Collected:
        """A step for each noise, until every column rests or the deadline has passed."""
        envs, act, decode = self.envs, policy.network.act, policy.actions.decode
        start = state = self.state
        steps: list[Any] = []
        ends: list[tuple[int, End]] = []
        for noise in noises:
            inputs = envs.inputs
            samples, state = act(inputs, state, noise)
            _, rewards, valid, ended = envs.step(decode(numpy_ops, samples))
            ends += [(len(steps), end) for end in ended]
            steps.append((inputs, samples, rewards, valid))
            if state.size:
                state[~valid] = state[[end.column for end in ended]] = 0
            if after_step:
                after_step()
            if not envs.playing or time.monotonic() > deadline:
                break
        self.state = state.copy()
        return self._collected(steps, ends, start)

    def _collected(
        self, steps: list[Any], ends: list[tuple[int, End]], start: np.ndarray
    ) -> Collected:
        shown, *others = zip(*steps, strict=True)
        samples, rewards, valid = map(np.array, others)
        valid = valid.astype(np.float32)
        terminated, truncated = np.zeros_like(valid), np.zeros_like(valid)
        for step, end in ends:
            (terminated if end.terminated else truncated)[step, end.column] = 1
        first = firsts(self.fresh, terminated + truncated, valid)
        self.fresh = first[-1].copy()

        cut_off = [(step, end) for step, end in ends if not end.terminated]
        going_on = np.flatnonzero(self.fresh == 0)
        finals = [end.final or _rows(shown[step], [end.column]) for step, end in cut_off]
        stops = Stops(
            np.array([step for step, _ in cut_off] + [len(steps) - 1] * len(going_on), np.int32),
            np.array([end.column for _, end in cut_off] + going_on.tolist(), np.int32),
            _joined(np.concatenate, [*finals, _rows(self.envs.inputs, going_on)]),
        )
        remarks = {(step, e.column): {"cut": e.cut, "success": e.success} for step, e in ends}
        episodes = self.tally.add(rewards, terminated, truncated, valid, remarks)
        flags = terminated, truncated, valid, first[:-1]
        inputs = _joined(np.array, shown)
        rollout = Rollout(inputs, samples, rewards.astype(np.float32), *flags, start, stops)
        return Collected(rollout, episodes, int(valid.sum()), int(self.tally.length.max()))

    def _forget(self, columns: Any) -> None:
        self.tally.forget(columns)
        self.state[columns], self.fresh[columns] = 0, 1


def _rows(inputs: Inputs, rows: Any) -> Inputs:
    return {name: array[rows] for name, array in inputs.items()}


def _joined(join: Callable[[Any], np.ndarray], parts: Sequence[Inputs]) -> Inputs:
    return {name: join([part[name] for part in parts]) for name in parts[0]}
