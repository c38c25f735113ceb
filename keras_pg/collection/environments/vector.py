"""The adapter for a Gymnasium `VectorEnv`, in any of its three ways of resetting."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from keras_pg.collection.environments import randomness
from keras_pg.collection.environments.batch import End, Glimpse, Misstep, Transition
from keras_pg.collection.environments.copies import first_observation
from keras_pg.collection.environments.info import InfoReader, row_of
from keras_pg.collection.environments.wrappers import wrappers_of
from keras_pg.collection.episodes import success_of
from keras_pg.policy import masks
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.observations import Inputs, ObservationEncoding
from keras_pg.policy.spaces import BadObservation, Tree


class Vector:
    """A column for each of its environments. A step that only resets one is not `valid`."""

    together, agents = True, 1

    def __init__(
        self,
        envs: list[Any],
        encoding: ObservationEncoding,
        actions: ActionEncoding,
        info: InfoReader,
    ) -> None:
        [self.first], self.encoding, self.info = envs, encoding, info
        self.count, self.once = int(self.first.num_envs), False
        self.mode = AutoresetMode(self.first.metadata.get("autoreset_mode") or "NextStep")
        self.valid = np.ones(self.count, bool)  # of the coming step

    @staticmethod
    def glimpse(env: Any, seed: int) -> Glimpse:
        observations, info = _reset(env, seed)
        seen, done = (getattr(env, f"single_{x}_space", None) for x in ("observation", "action"))
        inner = getattr(env.unwrapped, "envs", ())[:1]
        masked = _owner(env, "action_masks") or any(
            e.has_wrapper_attr("action_masks") for e in inner
        )
        return Glimpse(seen, done, row_of(observations, 0), info, bool(masked), env.num_envs)

    def reset(self, seeds: Sequence[int | None], once: bool) -> Inputs:
        self.valid, self.once = np.arange(self.count) < len(seeds), once
        if seeds[0] is not None:
            inner = getattr(self.first.unwrapped, "envs", ())
            for index, env in enumerate([self.first.unwrapped, *inner]):
                randomness.reseed(env, seeds[0] + index)
        return self._inputs(*_reset(self.first, seeds[0]))

    def restart(self, columns: Sequence[int], inputs: Inputs) -> Sequence[int]:
        return ()

    def step(self, actions: Tree) -> Transition:
        result, valid = self.first.step(actions), self.valid
        try:
            shown, *outcome, info = result
            rewards, terminated, _ = (np.asarray(x).reshape(self.count) for x in outcome)
            rewards, over = np.where(valid, rewards.astype(float), 0), np.logical_or(*outcome[1:])
        except (TypeError, ValueError):
            raise Misstep(
                f"step returned {result!r:.200}, not (observations, rewards, terminations, "
                f"truncations, info) with {self.count} of each"
            ) from None
        inputs, over = self._inputs(shown, info), over.reshape(self.count)
        logged, ends = self.info.read_batch(info, self.count), []
        if over.any():
            ends = self._ends(np.flatnonzero(over & valid), terminated, inputs, info)
            if self.mode is AutoresetMode.DISABLED:
                inputs = self._inputs(*self.first.reset(options={"reset_mask": over.copy()}))
            elif self.mode is AutoresetMode.NEXT_STEP:  # what is done in these rows is ignored
                for name, blank in self.encoding.blank(1).items():
                    inputs[name][over] = blank
        if self.once or self.mode is AutoresetMode.NEXT_STEP:
            self.valid = ~over & (valid if self.once else True)
        return Transition(inputs, rewards, valid, ends, logged)

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        owner = _owner(self.first, name)
        if owner is None and hasattr(self.first.unwrapped, "call"):
            return list(self.first.unwrapped.call(name, *arguments, **keywords))
        return [getattr(owner or self.first, name)(*arguments, **keywords)]

    def close(self) -> None:
        self.first.close()

    def _inputs(self, observations: Any, info: Any) -> Inputs:
        inputs, mask = self.encoding.blank(self.count), self.encoding.mask
        self.encoding.write(observations, inputs, slice(None), (self.count,))
        if mask and self.encoding.takes_mask:
            offered = info.get(masks.KEY) if mask.source == "info" else self._masks()
            if isinstance(offered, list) or getattr(offered, "dtype", None) == np.dtype(object):
                offered = np.array([mask.flatten(1 if x is None else x) for x in offered])
            inputs["mask"][:] = mask.flatten(offered, (self.count,))
        return inputs

    def _masks(self) -> Any:
        answers = self.call("action_masks", (), {})
        return answers[0] if _owner(self.first, "action_masks") else answers

    def _ends(
        self, columns: np.ndarray, terminated: np.ndarray, inputs: Inputs, info: Any
    ) -> list[End]:
        same_step = self.mode is AutoresetMode.SAME_STEP
        last = info.get("final_info", info) if same_step else info
        reports = {key: last[key] for key in last if key.lstrip("_") in ("is_success", "success")}
        if terminated[columns].all():
            finals = {}
        elif same_step:
            finals = self._finals(columns[terminated[columns] == 0], info)
        else:
            finals = self.encoding.unstuck({name: array.copy() for name, array in inputs.items()})
        return [
            End(
                column,
                bool(terminated[column]),
                None if terminated[column] else {n: a[column, None] for n, a in finals.items()},
                success_of(row_of(reports, column)) if reports else None,
            )
            for column in columns.tolist()
        ]

    def _finals(self, columns: np.ndarray, info: Mapping[str, Any]) -> Inputs:
        if "final_obs" not in info:
            raise Misstep("an episode was truncated, and info has no 'final_obs' to bootstrap from")
        finals, mask = self.encoding.blank(self.count), self.encoding.mask
        for column in columns:
            self.encoding.write(row_of(info["final_obs"], column), finals, column)
            if mask and mask.source == "info":
                with suppress(BadObservation, KeyError):  # no action follows
                    finals["mask"][column] = mask.flatten(info["final_info"][masks.KEY][column])
        return self.encoding.unstuck(finals)


def _reset(env: Any, seed: int | None) -> tuple[Any, dict[str, Any]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "EnvPool seeds")  # it was given one when it was made
        return first_observation(env, seed)


def _owner(env: Any, name: str) -> Any:
    return next((part for part in (*wrappers_of(env), env.unwrapped) if hasattr(part, name)), None)
