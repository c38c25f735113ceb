"""Evaluations during a run, and the best policy that they have found."""

import math
from collections.abc import Callable
from functools import partial

from keras_pg.collection.environments.copies import Episode
from keras_pg.collection.environments.task import Task
from keras_pg.collection.evaluation import play_episodes
from keras_pg.collection.twins.simulation import CompiledEvaluator
from keras_pg.policy.inference import Policy
from keras_pg.runs.checkpoints import Best
from keras_pg.seeding import Stream
from keras_pg.settings.config import Config
from keras_pg.training.plan import selects_on_twin
from keras_pg.training.trainer import Trainer, episode_metrics


def player(config: Config, task: Task) -> Callable[..., list[Episode]]:
    """`play_episodes` within the run's limits on instances and time."""
    seconds = max(config.max_seconds / 5, 10) if config.max_seconds else math.inf
    return partial(
        play_episodes, task=task, seed=config.seed, side_by_side=config.num_envs, seconds=seconds
    )


class Selection:
    """Every evaluation plays the same starts, so that policies are compared on equal terms."""

    def __init__(self, trainer: Trainer, task: Task, best: Best | None) -> None:
        self.trainer, self.best = trainer, best
        config, count = trainer.config, trainer.config.selection_episodes or 1
        if selects_on_twin(config.backend, config):
            on_twin = CompiledEvaluator(task, trainer.agent.policy, count, config.seed)
            self.play: Callable[[Policy], list[Episode]] = lambda _: on_twin()
        else:
            self.play = partial(player(config, task), count=count, stream=Stream.SELECTION)

    def evaluate(self) -> dict[str, float]:
        with self.trainer.at_rest:
            policy = self.trainer.policy()
            metrics = episode_metrics(self.play(policy), "evaluation")
        if self.best is None or metrics["evaluation/return"] >= self.best.score:
            self.best = Best(policy, metrics["evaluation/return"], self.trainer.steps)
        return metrics

    def chosen(self) -> tuple[Policy, int, float | None]:
        """The policy to export, the step at which it stood, and the score that chose it."""
        config = self.trainer.config
        if self.best and config.keep == "best" and config.eval_every:
            return self.best.policy, self.best.step, self.best.score
        return self.trainer.policy(), self.trainer.steps, None
