"""A run's exported policy, with the environment that it is evaluated on."""

from pathlib import Path

from keras_pg.collection.environments.source import load_source
from keras_pg.collection.environments.task import Task, inspect_task, require_same_spaces
from keras_pg.policy.inference import Policy
from keras_pg.runs.folder import open_run
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, validate


def reopen_policy(path: Path, given: Layer, episodes: int | None) -> tuple[Policy, Task, Config]:
    run = open_run(path)
    policy, recorded = run.policy(), run.settings()
    if episodes is not None:
        recorded |= validate({"eval_episodes": episodes}, lambda _: "--episodes")
    kwargs = recorded.get("env_kwargs", {}) | recorded.get("eval_env_kwargs", {})
    config = Config(**recorded | given | {"env_kwargs": kwargs | given.get("env_kwargs", {})})
    task = inspect_task(load_source(config), config.longest_episode)
    require_same_spaces(policy, task, task.source.name)
    return policy, task, config
