import json as json_format
import sys
from contextlib import redirect_stdout
from pathlib import Path

import tyro

from keras_pg.cli.flags import before_training, given


def command(
    run: Path,
    /,
    episodes: int | None = None,
    seed: int | None = None,
    env: str | None = None,
    env_kwargs: str | None = None,
    wrapper: tyro.conf.UseAppendAction[tuple[str, ...]] = (),
    stochastic: tyro.conf.FlagCreatePairsOff[bool] = False,
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Score a run's exported policy on the real environment.

    Args:
        run: The run's folder.
        episodes: How many to play; by default the run's eval_episodes.
        seed: Decides the episodes; by default the run's seed, which repeats its summary.
        env: The environment, if the run records none or its file has moved.
        env_kwargs: Keyword arguments, as JSON, that override the run's.
        wrapper: Wrappers in place of the run's. May repeat.
        stochastic: Draw actions from the policy, instead of taking the most likely ones.
        json: Print the result as JSON.
    """
    flags = given(seed=seed, env=env, env_kwargs=env_kwargs, wrapper=wrapper)

    from keras_pg.collection.evaluation import play_episodes, score
    from keras_pg.experiments.statistics import mean_interval
    from keras_pg.training.display import describe_score, number
    from keras_pg.training.reopening import reopen_policy

    with redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the JSON
        with before_training():
            policy, task, config = reopen_policy(run, flags, episodes)
        played = play_episodes(
            policy,
            task,
            config.eval_episodes,
            config.seed,
            side_by_side=config.num_envs,
            stochastic=stochastic,
        )
    interval = mean_interval([episode.total_reward for episode in played])
    result = score(played) | {"return_interval": interval}
    if json:
        described = {"env": task.source.name, "seed": config.seed, "stochastic": stochastic}
        print(json_format.dumps(described | result))
        return
    print(describe_score(result, config))
    if interval:
        print(f"95% interval of the mean: {number(interval[0])} to {number(interval[1])}.")
