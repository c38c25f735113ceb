import json as json_format
import sys
from contextlib import redirect_stdout
from pathlib import Path

import tyro

from keras_pg.cli.flags import EnvironmentFlags, before_training, given


def command(
    run: Path,
    /,
    environment: EnvironmentFlags,
    episodes: int | None = None,
    seed: int | None = None,
    stochastic: tyro.conf.FlagCreatePairsOff[bool] = False,
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Score a run's exported policy on the real environment.

    Args:
        run: The run's folder.
        episodes: How many to play; by default the run's eval_episodes.
        seed: Decides the episodes; by default the run's seed, which repeats its summary.
        stochastic: Draw actions from the policy, instead of taking the most likely ones.
        json: Print the result as JSON.
    """
    flags = given(seed=seed, **vars(environment))

    from keras_pg.collection.evaluation import Evaluator
    from keras_pg.experiments.statistics import mean_interval
    from keras_pg.training.display import Display
    from keras_pg.training.plan import threshold_of
    from keras_pg.training.reopening import reopen_policy
    from keras_pg.training.report import describe_score, number

    with redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the JSON
        with before_training():
            policy, task, config = reopen_policy(run, flags, episodes)
        evaluator = Evaluator(task, config.seed, side_by_side=config.num_envs)
        evaluator.progress = Display(lines_only=True).evaluating
        played = evaluator(policy, config.eval_episodes, stochastic=stochastic)
    interval = mean_interval([episode.total_reward for episode in played.episodes])
    result = played.score() | {"return_interval": interval}
    if json:
        described = {"env": task.source.name, "seed": config.seed, "stochastic": stochastic}
        print(json_format.dumps(described | result))
        return
    print(describe_score(result, config, threshold_of(config, task)))
    if interval:
        print(f"95% interval of the mean: {number(interval[0])} to {number(interval[1])}.")
