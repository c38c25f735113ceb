"""Environments side by side. Everything that one returns is checked here before it is used."""

import inspect
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from keras_pg.collection.environments.source import Source
from keras_pg.errors import EnvironmentFault
from keras_pg.policy.observations import BadObservation, ObservationEncoding

LARGEST_REWARD = float(np.finfo(np.float32).max)


class Episode(NamedTuple):
    total_reward: float
    length: int
    terminated: bool
    cut: bool = False  # ended by us, because the environment never did
    success: float | None = None  # as the last step's `info` reports it


class Transition(NamedTuple):
    """One step of every environment, with zeros for those that were not stepped."""

    next_observations: np.ndarray  # the true ones, even where an episode ended
    rewards: list[float]
    terminated: list[bool]
    truncated: list[bool]
    ended: dict[int, Episode]


class Slot:
    """One environment and its episode in progress."""

    __slots__ = ("env", "length", "steps", "total_reward")

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env, self.steps, self.length, self.total_reward = env, 0, 0, 0.0


class EnvironmentBatch(ExitStack):
    """Closes every environment on exit. Episodes that reach `cut_at` steps are truncated."""

    def __init__(
        self, source: Source, encoding: ObservationEncoding, count: int, cut_at: int | None
    ) -> None:
        super().__init__()
        self.name, self.encoding, self.cut_at = source.name, encoding, cut_at
        self.observations = np.zeros((count, encoding.width), np.float32)
        self.slots: list[Slot] = []
        with ExitStack() as unfinished:
            for _ in range(count):
                self.slots.append(Slot(source.make()))
                unfinished.callback(self.slots[-1].env.close)
            if len({id(slot.env.unwrapped) for slot in self.slots}) < count:
                raise EnvironmentFault(
                    f"{self.name} returned the same environment twice. Make a new one on each "
                    "call, or use --num-envs 1 --eval-every 0."
                )
            self.callback(self.slots.clear)  # some simulators are freed only when collected
            self.enter_context(unfinished.pop_all())

    def reset(self, index: int, seed: int | None = None) -> None:
        slot = self.slots[index]
        if slot.steps == 0:
            self._check_reset_signature(slot)
        result = slot.env.reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self._fault(slot, f"reset returned {result!r:.200}, not (observation, info)")
        slot.length, slot.total_reward = 0, 0.0
        try:
            self.encoding.write(result[0], self.observations, index)
            self.encoding.check(self.observations[index : index + 1])
        except BadObservation as error:
            raise self._fault(slot, f"after reset, {error}") from None

    def step(self, actions: Sequence[Any], active: Iterable[int]) -> Transition:
        count, write = len(self.slots), self.encoding.write
        rows = np.zeros(self.observations.shape, np.float32)
        rewards, terminations, truncations = [0.0] * count, [False] * count, [False] * count
        ended = {}
        for index in active:
            slot = self.slots[index]
            slot.steps += 1
            result = slot.env.step(actions[index])
            try:
                observation, reward, terminated, truncated, info = result
                write(observation, rows, index)
                over = terminated or truncated
            except BadObservation as error:
                raise self._fault(slot, str(error)) from None
            except (TypeError, ValueError):
                expected = "(observation, reward, terminated, truncated, info) with boolean flags"
                raise self._fault(slot, f"step returned {result!r:.200}, not {expected}") from None
            if not (isinstance(reward, float) and -LARGEST_REWARD < reward < LARGEST_REWARD):
                reward = self._checked_reward(slot, reward)
            rewards[index] = reward
            slot.total_reward += reward
            slot.length += 1
            if over or slot.length == self.cut_at:
                terminations[index], truncations[index] = bool(terminated), not terminated
                ended[index] = Episode(
                    float(slot.total_reward),
                    slot.length,
                    bool(terminated),
                    not over,
                    _success(info),
                )
        self._check_rows(rows)
        self.observations = rows.copy() if ended else rows
        return Transition(rows, rewards, terminations, truncations, ended)

    def _check_rows(self, rows: np.ndarray) -> None:
        try:
            self.encoding.check(rows)
        except BadObservation as error:
            culprit = int(np.argmin(self.encoding.legal(rows).all(axis=1)))
            raise self._fault(self.slots[culprit], str(error)) from None

    def _checked_reward(self, slot: Slot, reward: Any) -> float:
        try:
            value = math.nan if isinstance(reward, str) else float(np.asarray(reward).item())
        except (TypeError, ValueError):
            value = math.nan
        if not abs(value) < LARGEST_REWARD:
            raise self._fault(slot, f"the reward is {reward!r:.200}, but must be one finite number")
        return value

    def _check_reset_signature(self, slot: Slot) -> None:
        signature = inspect.signature(slot.env.unwrapped.reset)
        wrapped = slot.env is not slot.env.unwrapped  # wrappers always pass `options` on
        try:
            signature.bind(seed=0, **({"options": None} if wrapped else {}))
        except TypeError:
            raise self._fault(
                slot,
                f"it defines reset{signature}, but Gymnasium expects "
                "reset(*, seed=None, options=None), returning (observation, info)",
            ) from None

    def _fault(self, slot: Slot, problem: str) -> EnvironmentFault:
        return EnvironmentFault(
            f"{self.name}, at its step {slot.steps}: {problem}. "
            "Correct the environment, or convert what it returns with --wrapper."
        )


def _success(info: Any) -> float | None:
    reported = info.get("is_success", info.get("success")) if isinstance(info, dict) else None
    return None if reported is None else float(np.all(reported))
