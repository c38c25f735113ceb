"""The adapter for Gymnasium environments: a copy for each column, stepped in turn."""

import inspect
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from keras_pg.collection.environments import randomness
from keras_pg.collection.environments.batch import End, Glimpse, Misstep, Transition
from keras_pg.collection.environments.info import InfoReader
from keras_pg.collection.episodes import success_of
from keras_pg.policy import masks
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.observations import Inputs, ObservationEncoding
from keras_pg.policy.spaces import BadObservation, Tree

Env = gym.Env[Any, Any]
PLAIN = {float, np.float64, np.float32, np.int64}  # rewards that need no second look


class Copies:
    """Closes the environments that it is given.

    After `take_turns`, each copy skips the episodes that are the others', so that together they
    walk through their data as one would.
    """

    together, agents = False, 1

    def __init__(
        self,
        envs: list[Env],
        encoding: ObservationEncoding,
        actions: ActionEncoding,
        info: InfoReader,
    ) -> None:
        self.envs, self.encoding, self.actions, self.info = envs, encoding, actions, info
        self.count, self.to_skip, self.others = len(envs), [0] * len(envs), 0
        self.active: list[int] = []
        self.valid, self.once = np.zeros(self.count, bool), False

    @property
    def first(self) -> Env:
        return self.envs[0]

    @staticmethod
    def glimpse(env: Env, seed: int) -> Glimpse:
        observations, actions = (
            getattr(env, f"{x}_space", None) for x in ("observation", "action")
        )
        if observations is None or actions is None:
            return Glimpse(observations, actions, None, {}, False)
        require_modern_reset(env)
        shown, info = first_observation(env, seed)
        return Glimpse(observations, actions, shown, info, env.has_wrapper_attr("action_masks"))

    def take_turns(self, first_copy: int, all_copies: int) -> None:
        self.to_skip, self.others = [*range(first_copy, first_copy + self.count)], all_copies - 1

    def reset(self, seeds: Sequence[int | None], once: bool) -> Inputs:
        inputs, self.once = self.encoding.blank(self.count), once
        self._activate(list(range(len(seeds))))
        for column, seed in enumerate(seeds):
            self._begin(column, inputs, seed)
        return inputs

    def restart(self, columns: Sequence[int], inputs: Inputs) -> Sequence[int]:
        self._activate(sorted({*self.active, *columns}))
        for column in columns:
            self._begin(column, inputs)
        return columns

    def step(self, actions: Tree) -> Transition:
        inputs, rewards = self.encoding.blank(self.count), np.zeros(self.count)
        each, valid, ends = self.actions.split(actions, self.count), self.valid, []
        envs, write, takes_mask = self.envs, self.encoding.write, self.encoding.takes_mask
        logged = self.info.blank(self.count)
        for column in self.active:
            result = envs[column].step(each[column])
            try:
                observation, reward, terminated, truncated, info = result
                over = bool(terminated or truncated)
            except (TypeError, ValueError):
                expected = "(observation, reward, terminated, truncated, info) with boolean flags"
                raise Misstep(f"step returned {result!r:.200}, not {expected}") from None
            rewards[column] = reward if type(reward) in PLAIN else as_reward(reward)
            if logged is not None:
                self.info.read(info, logged, column)
            if over:
                final = None if terminated else self._final(column, observation, info)
                ends.append(End(column, bool(terminated), final, success_of(info)))
                if not self.once:
                    self._begin(column, inputs)
            else:
                write(observation, inputs, column)
                if takes_mask:
                    self._write_mask(column, info, inputs, column)
        if ends and self.once:
            self._activate(sorted(set(self.active) - {end.column for end in ends}))
        return Transition(inputs, rewards, valid, ends, logged)

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        return [env.get_wrapper_attr(name)(*arguments, **keywords) for env in self.envs]

    def close(self) -> None:
        close_all(self.envs)

    def _activate(self, columns: list[int]) -> None:
        self.active, self.valid = columns, np.zeros(self.count, bool)
        self.valid[columns] = True

    def _begin(self, column: int, inputs: Inputs, seed: int | None = None) -> None:
        env = self.envs[column]
        if seed is not None:
            randomness.reseed(env, seed)
        for _ in range(self.to_skip[column]):
            env.reset(seed=seed)
        self.to_skip[column] = self.others
        observation, info = first_observation(env, seed)
        self.encoding.write(observation, inputs, column)
        if self.encoding.takes_mask:
            self._write_mask(column, info, inputs, column)

    def _final(self, column: int, observation: Any, info: Any) -> Inputs | None:
        if observation is None:
            return None
        final = self.encoding.blank(1)
        self.encoding.write(observation, final, 0)
        if self.encoding.takes_mask:
            with suppress(BadObservation):  # no action follows, so none has to be offered
                self._write_mask(column, info, final, 0)
        return self.encoding.unstuck(final)

    def _write_mask(self, column: int, info: Any, inputs: Inputs, row: int) -> None:
        mask: Any = self.encoding.mask
        if mask.source == "method":
            offered = self.envs[column].get_wrapper_attr("action_masks")()
        else:
            offered = info.get(masks.KEY)
        inputs["mask"][row] = mask.flatten(offered)


def close_all(envs: list[Any]) -> None:
    with ExitStack() as closing:
        while envs:  # some simulators are freed only when collected
            closing.callback(envs.pop().close)


def first_observation(env: Any, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise Misstep(f"reset returned {result!r:.200}, not (observation, info)")
    return result


def require_modern_reset(env: Env) -> None:
    signature = inspect.signature(env.unwrapped.reset)
    wrapped = env is not env.unwrapped  # wrappers always pass `options` on
    try:
        signature.bind(seed=0, **({"options": None} if wrapped else {}))
    except TypeError:
        raise Misstep(
            f"it defines reset{signature}, but Gymnasium expects "
            "reset(*, seed=None, options=None), returning (observation, info)"
        ) from None


def as_reward(reward: Any) -> float:
    if type(reward) is int and abs(reward) < 2**63:
        return reward
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(reward, str):
            return float(np.asarray(reward).item())
    raise Misstep(f"the reward is {reward!r:.200}, but must be one finite number")
