"""A policy acting on a batch of environments, for training and evaluation alike."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from keras_pg.collection.environments.batch import End, Environments
from keras_pg.collection.episodes import InfoTally, Tally
from keras_pg.collection.one_thread import acting_alone
from keras_pg.collection.rollout import Collected, Rollout, Stops, firsts
from keras_pg.policy import numpy_ops
from keras_pg.policy.inference import Policy
from keras_pg.policy.observations import Inputs


class Player:
    """Carries each column's memory and unfinished episode from one call of `play` to the next."""

    def __init__(self, envs: Environments, state_size: int) -> None:
        self.envs, self.tally = envs, Tally(envs.copies)
        self.logged = InfoTally(envs.adapter.info.keys, envs.count, envs.agents)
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
        envs, decode = self.envs, policy.actions.decode
        act = acting_alone(policy, envs.count)
        start = state = self.state
        steps: list[Any] = []
        ends: list[tuple[int, End]] = []
        remarks: dict[tuple[int, int], dict[str, Any]] = {}  # on each episode, by its time and copy
        for noise in noises:
            inputs = envs.inputs
            samples, state = act(inputs, state, noise)
            _, rewards, valid, ended, logged = envs.step(decode(numpy_ops, samples))
            if logged is not None:
                self.logged.add(logged, valid)
            for end in ended:
                ends.append((len(steps), end))
                if end.agents:
                    copy = end.column // envs.agents
                    info = {} if logged is None else self.logged.close(copy)
                    facts = {"cut": end.cut, "success": end.success, "agents": end.agents}
                    remarks[len(steps), copy] = facts | {"info": info}
            steps.append((inputs, samples, rewards, valid))
            if state.size:
                state[~valid] = state[[end.column for end in ended]] = 0
            if after_step:
                after_step()
            if not envs.playing or time.monotonic() > deadline:
                break
        self.state = state.copy()
        return self._collected(steps, ends, remarks, start)

    def _collected(
        self, steps: list[Any], ends: list[tuple[int, End]], remarks: Any, start: np.ndarray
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
        accounts = rewards, terminated, truncated, valid
        if self.envs.agents > 1:
            accounts = _by_copy(self.envs.agents, rewards, terminated, valid, remarks)
        episodes = self.tally.add(*accounts, remarks)
        flags = terminated, truncated, valid, first[:-1]
        inputs = _joined(np.array, shown)
        rollout = Rollout(inputs, samples, rewards.astype(np.float32), *flags, start, stops)
        return Collected(rollout, episodes, int(valid.sum()), int(self.tally.length.max()))

    def _forget(self, columns: Any) -> None:
        self.tally.forget(columns)
        self.logged.forget(columns)
        self.state[columns], self.fresh[columns] = 0, 1


def _by_copy(agents: int, rewards: Any, terminated: Any, valid: Any, endings: Any) -> Any:
    """What `Tally` takes, for copies whose episode lasts until the last of their agents leaves."""
    rewards, terminated, valid = (
        x.reshape(len(x), -1, agents) for x in (rewards, terminated, valid)
    )
    over, final = np.zeros(valid.shape[:2]), (terminated == valid).all(-1)
    for place in endings:
        over[place] = 1
    return rewards.sum(-1), over * final, over * ~final, valid.max(-1)


def _rows(inputs: Inputs, rows: Any) -> Inputs:
    return {name: array[rows] for name, array in inputs.items()}


def _joined(join: Callable[[Any], np.ndarray], parts: Sequence[Inputs]) -> Inputs:
    return {name: join([part[name] for part in parts]) for name in parts[0]}
