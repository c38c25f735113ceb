"""Scores a policy on the real environment."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from keras_pg.collection.environments import randomness
from keras_pg.collection.environments.task import Task
from keras_pg.collection.episodes import Episode, score
from keras_pg.collection.player import Player
from keras_pg.policy import numpy_ops
from keras_pg.policy.inference import Policy
from keras_pg.seeding import Stream, generator, reset_seeds, seeded_globals

STEPS_AT_ONCE = 128  # then they are counted, and dropped


class Played(NamedTuple):
    episodes: list[Episode]
    back_test: bool = False  # the one episode is all that the environment can do with this policy
    out_of_time: bool = False  # the one episode is unfinished

    def score(self) -> dict[str, Any]:
        return score(self.episodes) | {"back_test": self.back_test, "out_of_time": self.out_of_time}


@dataclass
class Evaluator:
    """Plays on environments of its own, from the same starts on every call.

    Episodes come in waves that are played to their end, so short ones are not favoured.
    """

    task: Task
    seed: int
    stream: Stream = Stream.SCORING
    side_by_side: int = 1
    after_step: Callable[[Any], None] | None = None  # is given the first environment
    progress: Callable[[int, int], None] = lambda done, count: None
    offered_info: set[str] = field(default_factory=set)  # the keys seen, if any is logged
    round: int = 0  # each has starts of its own
    _seen_to_repeat: bool = False

    def __call__(
        self,
        policy: Policy,
        count: int,
        *,
        stochastic: bool = False,
        seconds: float = math.inf,
        at_most: float = math.inf,
    ) -> Played:
        """Fewer than `count` if they would outlast `seconds`. The first is cut after `at_most`."""
        rng, habits, began = generator(self.seed, self.stream), self.task.habits, time.monotonic()
        seeds = reset_seeds(generator(self.seed, self.stream, self.round), self.stream, count)
        width = 1 if habits.in_sequence else min(self.side_by_side, count)
        may_repeat = habits.seems_fixed and not (stochastic or self.after_step)
        episodes: list[Episode] = []
        traces: list[float] = []
        with seeded_globals(rng), self.task.open(width, seeds[0]) as envs:
            player, drew = Player(envs, policy.blueprint.state_size), not may_repeat
            while len(episodes) < count:
                spent, done = time.monotonic() - began, len(episodes)
                affordable = (seconds - spent) * done / spent if done else 1
                if affordable < 1:
                    break
                # The first plays alone, to show what an episode costs and whether it is random.
                size = envs.copies if envs.together else min(envs.copies, affordable) if drew else 1
                wave = seeds[done : done + int(size)]
                watch = None if drew else randomness.watch(envs.first, wave[0])
                deadline = began + (min(2 * seconds, at_most) if done else at_most)
                ended, trace = self._wave(
                    player, policy, wave, stochastic and rng, deadline, done, count
                )
                if envs.playing:
                    total, length = player.tally.total_reward[0], int(player.tally.length.max())
                    unfinished = ended[:1] or [Episode(float(total), length, False, cut=True)]
                    return Played(episodes or unfinished, out_of_time=not episodes)
                episodes, traces = episodes + ended, traces + trace
                drew = drew or (watch is not None and watch())
                if not drew and (done or self._seen_to_repeat):
                    if self._all_alike(episodes, traces):
                        self._seen_to_repeat = True
                        return Played(episodes[:1], back_test=True)
                    drew = True
        if may_repeat and len(episodes) > 1 and self._all_alike(episodes, traces):
            return Played(episodes[:1], back_test=True)
        return Played(episodes)

    def _wave(
        self,
        player: Player,
        policy: Policy,
        seeds: Sequence[int],
        rng: Any,
        deadline: float,
        done: int,
        count: int,
    ) -> tuple[list[Episode], list[float]]:
        """An episode for each seed, and a sum of all that each showed."""
        envs, watcher = player.envs, self.after_step
        after_step = (lambda: watcher(envs.first)) if watcher else None
        player.reset(seeds, once=True)
        episodes, trace = [], np.zeros(envs.count)
        while envs.playing:
            noises: Any = [None] * STEPS_AT_ONCE
            if rng:
                noises = policy.actions.noise(numpy_ops, rng, STEPS_AT_ONCE, envs.count)
            rollout, ended, *_ = player.play(policy, noises, deadline, after_step)
            episodes += ended
            self.offered_info |= envs.adapter.info.offered
            for shown in rollout.inputs.values() if self.task.habits.seems_fixed else ():
                sums = shown.reshape(*rollout.valid.shape, -1).sum(-1, float)
                trace += (sums * rollout.valid).sum(0)
            self.progress(done + len(episodes), count)
            if time.monotonic() > deadline:
                break
        return episodes, trace[: len(seeds)].tolist()

    @staticmethod
    def _all_alike(episodes: list[Episode], traces: list[float]) -> bool:
        facts = np.array([[e.total_reward for e in episodes], [e.length for e in episodes], traces])
        return np.allclose(facts, facts[:, :1], rtol=1e-6, atol=0)
