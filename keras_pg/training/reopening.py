"""A run's exported policy, with the environment that it is evaluated on."""

from pathlib import Path

from keras_pg.collection.environments.source import load_source
from keras_pg.collection.environments.task import Task, inspect_task
from keras_pg.policy.inference import Policy
from keras_pg.runs.folder import Run, open_run
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, validate


def reopen_policy(
    path: str | Path | Run, given: Layer, episodes: int | None
) -> tuple[Policy, Task, Config]:
    run = open_run(path)
    policy, recorded = run.policy(), run.settings() | run.objects
    if "env" in given and not isinstance(given["env"], str):  # it has its arguments already
        recorded |= {"env_kwargs": {}, "eval_env_kwargs": {}}
    if episodes is not None:
        recorded |= validate({"eval_episodes": episodes}, lambda _: "--episodes")
    layers = [
        layer.get(name, {})
        for layer in (recorded, given)
        for name in ("env_kwargs", "eval_env_kwargs")
    ]
    kwargs = {name: value for layer in layers for name, value in layer.items()}
    config = Config.model_validate(recorded | given | {"env_kwargs": kwargs})
    task = inspect_task(load_source(config), config, several=config.num_envs > 1)
    return policy, task.read_as(policy.blueprint, task.source.name), config
