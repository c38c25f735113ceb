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

    from keras_pg.experiments.evaluate import in_words, score_policy
    from keras_pg.training.display import Display
    from keras_pg.training.reopening import reopen_policy

    with redirect_stdout(sys.stderr):  # an environment's own prints must not spoil the JSON
        with before_training():
            policy, task, config = reopen_policy(run, flags, episodes)
        result = score_policy(policy, task, config, stochastic, Display(lines_only=True).evaluating)
    print(json_format.dumps(result) if json else in_words(result, task, config))
