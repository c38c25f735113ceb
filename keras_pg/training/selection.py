"""Evaluations during a run, and the best policy that they have found."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from keras_pg.collection.episodes import Episode, episode_metrics
from keras_pg.collection.evaluation import Evaluator, Played
from keras_pg.collection.twins.scoring import TwinEvaluator
from keras_pg.policy.inference import Policy
from keras_pg.runs.checkpoints import Scored
from keras_pg.runs.metrics import SCORE
from keras_pg.seeding import Stream
from keras_pg.training.choices import selects_on_twin
from keras_pg.training.trainer import Trainer

LEAST_SECONDS = 5  # that one evaluation may take; beyond that, as long as the training before it
MOST_ROUNDS, SHARE_FOR_ROUNDS = 5, 0.1  # of the final, which may cost that share of the run's steps


def scoring_seconds(max_seconds: float | None) -> float:
    """What --max-seconds leaves for an evaluation."""
    return max(max_seconds / 5, 10) if max_seconds else math.inf


class Selection:
    """A hook. Every evaluation plays the same starts, so policies are compared on equal terms."""

    def __init__(self, trainer: Trainer, progress: Callable[[int, int], None]) -> None:
        self.trainer, config, task = trainer, trainer.config, trainer.plan.eval_task
        self.best: Scored | None = None
        self.last: tuple[float, int] | None = None  # the latest score, and its step
        self.lengths: dict[int, float] = {}  # of the mean episode, at each step that was scored
        self.count, self.rested_at, self.looked_at = config.selection_episodes, time.monotonic(), 0
        self.evaluator = Evaluator(
            task, config.seed, Stream.SELECTION, config.num_envs, None, progress
        )
        self.on_twin = selects_on_twin(config.backend, config)
        self.twin = (
            TwinEvaluator(task, trainer.agent, self.count, config.seed) if self.on_twin else None
        )

    def is_due(self) -> bool:
        """By steps, never by the clock, so that a resumed run does the same."""
        trainer, every = self.trainer, self.trainer.config.eval_every
        if not (every and self.count) or trainer.steps == self.looked_at:
            return False
        if trainer.out_of_time and self.best is None:  # there is nothing to choose between
            return False
        return trainer.stopping or trainer.steps // every > self.looked_at // every

    def make_due(self) -> None:
        self.looked_at = -1

    def __call__(self, trainer: Trainer, metrics: dict[str, float]) -> None:
        if self.is_due():
            policy = trainer.policy()
            episodes = self._play(policy)
            metrics |= episode_metrics(episodes, "evaluation")
            self.looked_at = trainer.steps
            if episodes:
                self.last = metrics[SCORE], trainer.steps
                self.lengths[trainer.steps] = metrics["evaluation/length"]
                candidate, best = Scored(policy, *self.last), self.best
                if best and self._needs_a_final(best, candidate, episodes):
                    self.best = self._final(best, candidate, episodes)
                else:
                    self._consider(candidate)

    def reconsider(self, candidates: Sequence[Scored]) -> None:
        """Scores earlier policies again, since the environment may have been edited since."""
        for step, earlier in sorted({one.step: one for one in candidates}.items()):
            score = episode_metrics(self._play(earlier.policy), "evaluation").get(SCORE)
            if score is not None:
                self._consider(
                    Scored(earlier.policy, score, step), replacing=self.best in candidates
                )

    def chosen(self) -> tuple[Policy, int, float | None]:
        """The policy to export, the step at which it stood, and the score that chose it."""
        config = self.trainer.config
        if self.best and config.keep == "best" and config.eval_every and self.count:
            return self.best.policy, self.best.step, self.best.score
        return self.trainer.policy(), self.trainer.steps, None

    def _consider(self, candidate: Scored, replacing: bool = False) -> None:
        if replacing or self.best is None or candidate.score >= self.best.score:
            self.best = candidate

    def _needs_a_final(self, best: Scored, last: Scored, episodes: list[Episode]) -> bool:
        """A few episodes cannot rank two good policies, least of all if each fails now and then."""
        if self.twin or self.trainer.config.max_seconds or not self.trainer.stopping:
            return False
        noise = max(3 * _standard_error(_returns(episodes)), 0.1 * abs(best.score))
        return (
            len(episodes) > 1 and best.step < last.step and 0 < abs(last.score - best.score) < noise
        )

    def _final(self, best: Scored, last: Scored, episodes: list[Episode]) -> Scored:
        """Both play rounds on new starts, until one is clearly ahead."""
        cost = 2 * sum(episode.length * episode.agents for episode in episodes)
        leads: list[float] = []
        for round_ in range(min(int(SHARE_FOR_ROUNDS * last.step / cost), MOST_ROUNDS)):
            evaluator = dataclasses.replace(self.evaluator, round=1 + round_)
            with self.trainer.waiting(math.inf):
                ours, theirs = (evaluator(x.policy, self.count).episodes for x in (last, best))
            leads += (_returns(ours) - _returns(theirs)).tolist()
            if round_ and abs(np.mean(leads)) > 3 * _standard_error(np.array(leads)):
                break
        return last if sum(leads) + len(episodes) * (last.score - best.score) >= 0 else best

    def _play(self, policy: Policy) -> list[Episode]:
        if self.twin:
            with self.trainer.at_rest, self.trainer.agent.acting_as(policy):
                return self.twin()
        at_most = scoring_seconds(self.trainer.config.max_seconds)
        seconds = min(max(time.monotonic() - self.rested_at, LEAST_SECONDS), at_most)
        self.trainer.make_way()
        with self.trainer.waiting(at_most):
            played: Played = self.evaluator(policy, self.count, seconds=seconds, at_most=at_most)
        self.rested_at = time.monotonic()
        if not played.back_test:  # later evaluations keep to the starts that there was time for
            self.count = 0 if played.out_of_time else len(played.episodes)
        return [] if played.out_of_time else played.episodes


def _returns(episodes: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.total_reward for episode in episodes])


def _standard_error(values: np.ndarray) -> float:
    return float(values.std() / math.sqrt(len(values)))
