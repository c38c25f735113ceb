"""Environments as one batch that resets itself. All that they return is checked here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from keras_pg.errors import EnvironmentFault
from keras_pg.policy.observations import Inputs, ObservationEncoding
from keras_pg.policy.spaces import BadObservation, Tree

LARGEST_REWARD = float(np.finfo(np.float32).max)


class Misstep(Exception):
    """What an adapter raises when an environment breaks its contract."""


class End(NamedTuple):
    column: int
    terminated: bool  # and otherwise truncated
    final: Inputs | None = None  # one row for s′, if it was truncated and showed one
    success: float | None = None
    cut: bool = False
    agents: int = 1  # all that took part, if this ends its copy's episode, and otherwise 0


class Transition(NamedTuple):
    """One step of every column. Its arrays are never written to again."""

    inputs: Inputs  # to act on next: after an end, the start of another episode
    rewards: np.ndarray
    valid: np.ndarray  # false where no step was taken
    ends: list[End]
    logged: np.ndarray | None = None  # [columns, keys of --log-info]


class Glimpse(NamedTuple):
    """What one column of a simulator shows at a reset."""

    observation_space: Any
    action_space: Any
    observation: Any
    info: dict[str, Any]
    has_mask_method: bool
    columns: int = 1  # that one instance has


class Adapter(Protocol):
    """One kind of simulator."""

    count: int  # of columns
    agents: int  # the columns that share a copy, and so an episode
    info: Any  # its InfoReader
    together: bool  # whether all columns cost the same as one

    @property
    def first(self) -> Any:
        """The environment that renders."""

    def reset(self, seeds: Sequence[int | None], once: bool) -> Inputs:
        """Starts a copy for each seed. With `once`, each rests after its episode."""

    def restart(self, columns: Sequence[int], inputs: Inputs) -> Sequence[int]:
        """Begins new episodes where it can, writes their starts, and gives those columns."""

    def step(self, actions: Tree) -> Transition: ...

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]: ...

    def close(self) -> None: ...


class Environments:
    """Episodes that are played `once` are cut after `horizon` steps."""

    def __init__(
        self, name: str, adapter: Adapter, encoding: ObservationEncoding, horizon: int
    ) -> None:
        self.name, self.adapter, self.encoding, self.horizon = name, adapter, encoding, horizon
        self.count, self.together = adapter.count, adapter.together
        self.agents, self.copies = adapter.agents, adapter.count // adapter.agents
        self.inputs: Inputs = {}
        self.playing: set[int] = set()  # the copies that do not rest
        self._steps, self._cut_at = 0, -1

    @property
    def first(self) -> Any:
        return self.adapter.first

    def reset(self, seeds: Sequence[int | None], *, once: bool) -> None:
        self.playing = set(range(len(seeds)))
        self._cut_at = self._steps + self.horizon if once else -1
        with self._reporting("after reset, "):
            self.inputs = self._checked(self.adapter.reset(seeds, once))

    def restart(self, columns: Sequence[int]) -> list[int]:
        with self._reporting("after reset, "):
            restarted = list(self.adapter.restart(columns, self.inputs))
            self._checked(self.inputs)
        return restarted

    def step(self, actions: Tree) -> Transition:
        self._steps += 1
        try:
            transition = inputs, rewards, _, ends, _ = self.adapter.step(actions)
            self.inputs = self._checked(inputs)
            if not rewards.dot(rewards) < LARGEST_REWARD**2:  # a cheap test, before the exact one
                for reward in rewards[~(abs(rewards) < LARGEST_REWARD)]:
                    raise Misstep(f"the reward is {reward}, but must be one finite number")
            if ends and (finals := [end.final for end in ends if end.final]):
                self._checked({name: np.concatenate([f[name] for f in finals]) for name in inputs})
        except (Misstep, BadObservation, SystemExit) as error:
            raise self._fault(error) from None
        if self._cut_at >= 0:
            self.playing.difference_update(e.column // self.agents for e in ends if e.agents)
            if self._steps == self._cut_at:
                for column in sorted(self.playing):
                    final = {name: array[[column]] for name, array in inputs.items()}
                    ends.append(End(column, False, final, cut=True))
                self.playing = set()
        return transition

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        return self.adapter.call(name, arguments, keywords)

    def close(self) -> None:
        self.adapter.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _checked(self, inputs: Inputs) -> Inputs:
        if problem := self.encoding.first_problem(inputs):
            raise Misstep(problem[1])
        return inputs

    @contextmanager
    def _reporting(self, when: str) -> Iterator[None]:
        try:
            yield
        except (Misstep, BadObservation, SystemExit) as error:
            raise self._fault(error, when) from None

    def _fault(self, error: BaseException, when: str = "") -> EnvironmentFault:
        where = f"{self.name}, at its step {self._steps}"
        if isinstance(error, SystemExit):
            return EnvironmentFault(
                f"{where}, called sys.exit({error.code!r}). "
                "To end an episode, return terminated or truncated instead."
            )
        remedies = {"--log-info": "leave that key out", "mask": "use --action-mask off"}
        other = next(
            (remedies[w] for w in remedies if w in str(error)), "convert it with --wrapper"
        )
        return EnvironmentFault(f"{where}: {when}{error}. Correct the environment, or {other}.")
