"""The adapter for PettingZoo's `ParallelEnv`: a column for each possible agent of each copy."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from keras_pg.collection.environments import randomness
from keras_pg.collection.environments.batch import End, Glimpse, Misstep, Transition
from keras_pg.collection.environments.copies import as_reward, close_all, first_observation
from keras_pg.collection.environments.info import InfoReader
from keras_pg.collection.episodes import success_of
from keras_pg.errors import UsageError
from keras_pg.policy import masks
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.observations import Inputs, ObservationEncoding
from keras_pg.policy.spaces import BadObservation, Tree


class Parallel:
    """A column is `valid` while its agent is in play. A copy resets once all have left."""

    together = False

    def __init__(
        self,
        envs: list[Any],
        encoding: ObservationEncoding,
        actions: ActionEncoding,
        info: InfoReader,
    ) -> None:
        self.envs, self.encoding, self.actions, self.info = envs, encoding, actions, info
        self.places = {agent: index for index, agent in enumerate(envs[0].possible_agents)}
        self.agents, self.count = len(self.places), len(self.places) * len(envs)
        self.limit: int | None = None  # a time limit of the user's
        self.horizon, self.once = 0, False
        self.acting: dict[int, dict[Any, int]] = {}  # for each copy in play, its agents' columns
        self.seen: list[set[Any]] = [set() for _ in envs]  # the agents of its episode so far
        self.ages = [0] * len(envs)

    @property
    def first(self) -> Any:
        return self.envs[0]

    @staticmethod
    def glimpse(env: Any, seed: int) -> Glimpse:
        if not getattr(env, "possible_agents", None):
            raise UsageError(f"{env} lists no possible_agents. Name all that may ever join.")
        one, *others = env.possible_agents
        spaces = env.observation_space(one), env.action_space(one)
        for other in others:
            if (theirs := (env.observation_space(other), env.action_space(other))) != spaces:
                raise UsageError(
                    f"All agents share one policy, but {one} has the spaces {spaces!r:.200}, and "
                    f"{other} has {theirs!r:.200}. Make them equal, as SuperSuit's "
                    "pad_observations_v0 and pad_action_space_v0 do."
                )
        observations, infos = first_observation(env, seed)
        agent = env.agents[0]
        return Glimpse(*spaces, observations[agent], infos.get(agent, {}), False, 1 + len(others))

    def reset(self, seeds: Sequence[int | None], once: bool) -> Inputs:
        inputs, self.once, self.acting = self.encoding.blank(self.count), once, {}
        for copy, seed in enumerate(seeds):
            self._begin(copy, inputs, seed)
        return inputs

    def restart(self, columns: Sequence[int], inputs: Inputs) -> Sequence[int]:
        return ()

    def step(self, actions: Tree) -> Transition:
        inputs, rewards = self.encoding.blank(self.count), np.zeros(self.count)
        each, valid = self.actions.split(actions, self.count), np.zeros(self.count, bool)
        logged, ends = self.info.blank(self.count), []
        for copy, acting in list(self.acting.items()):
            env, self.ages[copy] = self.envs[copy], self.ages[copy] + 1
            result = env.step({agent: each[column] for agent, column in acting.items()})
            if len(result) != 5 or not all(isinstance(part, Mapping) for part in result):
                raise Misstep(f"step returned {result!r:.200}, not five dicts by agent")
            shown, paid, terminated, truncated, infos = result
            cut = self.once and not self.limit and self.ages[copy] == self.horizon
            timed_out = cut or self.ages[copy] == self.limit
            staying = [a for a in env.agents if not (terminated.get(a) or truncated.get(a))]
            for agent, column in acting.items():
                valid[column], rewards[column] = True, as_reward(paid.get(agent, 0.0))
                info = infos.get(agent, {})
                self.info.read(info, logged, column)
                if timed_out or agent not in staying:
                    goes_on = agent in staying or (
                        truncated.get(agent) and not terminated.get(agent)
                    )
                    final = self._final(shown.get(agent), info) if goes_on else None
                    ends.append(End(column, not goes_on, final, success_of(info), agents=0))
            if staying and not timed_out:
                self._show(copy, staying, shown, infos, inputs)
                continue
            ends[-1] = ends[-1]._replace(agents=len(self.seen[copy]), cut=cut and bool(staying))
            del self.acting[copy]
            if not self.once:
                self._begin(copy, inputs)
        return Transition(inputs, rewards, valid, ends, logged)

    def call(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        owners = (env if hasattr(env, name) else env.unwrapped for env in self.envs)
        return [getattr(owner, name)(*arguments, **keywords) for owner in owners]

    def close(self) -> None:
        close_all(self.envs)

    def _begin(self, copy: int, inputs: Inputs, seed: int | None = None) -> None:
        env, self.ages[copy], self.seen[copy] = self.envs[copy], 0, set()
        if seed is not None:
            randomness.reseed(env.unwrapped, seed)
        shown, infos = first_observation(env, seed)
        self._show(copy, env.agents, shown, infos, inputs)

    def _show(self, copy: int, agents: list[Any], shown: Any, infos: Any, inputs: Inputs) -> None:
        if not agents or (lost := [a for a in agents if a not in self.places or a not in shown]):
            problem = (
                f"{lost[0]!r} is not in possible_agents, or has no observation"
                if agents
                else "it has no agents"
            )
            raise Misstep(problem)
        self.acting[copy] = {agent: copy * self.agents + self.places[agent] for agent in agents}
        self.seen[copy].update(agents)
        for agent, column in self.acting[copy].items():
            self._write(shown[agent], infos.get(agent, {}), inputs, column)

    def _write(self, observation: Any, info: Any, inputs: Inputs, row: int) -> None:
        self.encoding.write(observation, inputs, row)
        if self.encoding.mask and self.encoding.takes_mask:
            inputs["mask"][row] = self.encoding.mask.flatten(info.get(masks.KEY))

    def _final(self, observation: Any, info: Any) -> Inputs | None:
        if observation is None:
            return None
        self.encoding.write(observation, final := self.encoding.blank(1), 0)
        with suppress(BadObservation):  # no action follows, so no mask has to be offered
            self._write(observation, info, final, 0)
        return self.encoding.unstuck(final)
