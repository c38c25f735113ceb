"""Scores a finished run again, under its own conditions or others."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_pg.collection.environments.task import Task
from keras_pg.collection.evaluation import Evaluator
from keras_pg.errors import UsageError, reporting_files
from keras_pg.experiments.statistics import mean_interval
from keras_pg.policy.inference import Policy
from keras_pg.runs.folder import Run
from keras_pg.settings.config import Config, names_of
from keras_pg.settings.layering import validate
from keras_pg.settings.traits import Is
from keras_pg.training.plan import threshold_of
from keras_pg.training.reopening import reopen_policy
from keras_pg.training.report import describe_score, missing_info, number


def evaluate(
    run: Run | str | Path, episodes: int | None = None, *, stochastic: bool = False, **settings: Any
) -> dict[str, Any]:
    """What `keras-pg evaluate --json` prints. `settings` are `seed` and the environment's."""
    given, taken = validate(settings), ("seed", *names_of(Is.ENVIRONMENT))
    if other := given.keys() - taken:
        raise UsageError(f"evaluate takes {', '.join(taken)}, and not {', '.join(other)}.")
    with reporting_files():
        return score_policy(*reopen_policy(run, given, episodes), stochastic)


def score_policy(
    policy: Policy,
    task: Task,
    config: Config,
    stochastic: bool,
    progress: Callable[[int, int], None] = lambda done, count: None,
) -> dict[str, Any]:
    evaluator = Evaluator(task, config.seed, side_by_side=config.num_envs, progress=progress)
    played = evaluator(policy, config.eval_episodes, stochastic=stochastic)
    interval = mean_interval([episode.total_reward for episode in played.episodes])
    return {
        "env": task.source.name,
        "seed": config.seed,
        "stochastic": stochastic,
        **played.score(),
        "return_interval": interval and list(interval),
        "offered_info": sorted(map(str, evaluator.offered_info)),
    }


def in_words(result: dict[str, Any], task: Task, config: Config) -> str:
    lines = [describe_score(result, config, threshold_of(config, task))]
    if interval := result["return_interval"]:
        lines.append(f"95% interval of the mean return: {' to '.join(map(number, interval))}.")
    if absent := [key for key in config.log_info if key not in result["info"]]:
        lines.append(missing_info(absent, result["offered_info"], "in any episode"))
    return "\n".join(lines)
