"""What `tune` may try: for each setting, a range or a list of choices."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from keras_pg.errors import UsageError
from keras_pg.settings.config import names_of
from keras_pg.settings.layering import Layer, read_toml, validate
from keras_pg.settings.traits import Is
from keras_pg.training.plan import Plan

# These define the task or its measurement, so trials that varied them could not be compared.
NOT_SEARCHABLE = {*names_of(Is.MEASURE), *names_of(Is.ENVIRONMENT), "action_mask", "images"}


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    low: int | float
    high: int | float
    log: bool = False


Space = dict[str, Range | list[Any]]


def default_space(plan: Plan) -> Space:
    config, algorithm = plan.config, plan.config.algorithm
    space: Space = {
        "learning_rate": Range(low=1e-4, high=1e-2, log=True),
        "gamma": [0.9, 0.95, 0.98, 0.99, 0.995, 0.999],
        "entropy_bonus": [0.0, 0.001, 0.01],
        "noise_correlation": [0.0, 0.5, 0.9],
    }
    if algorithm.step_rule == "natural-gradient":
        del space["learning_rate"]
        space["max_kl"] = Range(low=3e-3, high=0.1, log=True)
    if config.final_entropy_bonus:  # a preset's, to which the bonus above would climb
        space["final_entropy_bonus"] = [0.0]
    if algorithm.critics:
        space["critic_learning_rate"] = Range(low=3e-4, high=1e-2, log=True)
    if algorithm.target == "lambda":
        space["gae_lambda"] = [0.8, 0.9, 0.95, 0.98]
    if algorithm.objective == "clipped":
        space |= {"epochs": [5, 10, 20], "clip_range": [0.1, 0.2, 0.3]}
    if config.whole_episodes and not plan.task.habits.why_alone:
        space["num_envs"] = [8, 16, 32]
    if not config.whole_episodes:
        space["rollout_steps"] = [-(-config.rollout_steps // divisor) for divisor in (4, 2, 1)]
    if plan.task.actions.gaussians:
        space["initial_std"] = Range(low=0.2, high=1.0)
    return space


def read_space(path: Path) -> Space:
    space: Space = {}
    for name, entry in read_toml(path).items():
        where = f"{name} in {path}"
        if name in NOT_SEARCHABLE:
            raise UsageError(f"{where} cannot be searched. Give it as a flag.")
        if isinstance(entry, dict):
            space[name] = _read_range(name, entry, where)
        elif entry == []:
            raise UsageError(f"{where} is an empty list. Give at least one choice.")
        else:
            options = entry if isinstance(entry, list) else [entry]
            space[name] = [_checked(name, option, where) for option in options]
    return space


def suggest(trial: Any, space: Space) -> Layer:
    chosen: Layer = {}
    for name, entry in space.items():
        if isinstance(entry, list):  # as JSON, since Optuna cannot store a list of sizes
            chosen[name] = json.loads(trial.suggest_categorical(name, [*map(json.dumps, entry)]))
        elif isinstance(entry.low, int):
            chosen[name] = trial.suggest_int(name, entry.low, entry.high, log=entry.log)
        else:
            value = trial.suggest_float(name, entry.low, entry.high, log=entry.log)
            chosen[name] = min(max(float(f"{value:.3g}"), entry.low), entry.high)
    return chosen


def _checked(name: str, value: Any, where: str) -> Any:
    return validate({name: value}, lambda _: where)[name]


def _read_range(name: str, entry: dict[str, Any], where: str) -> Range:
    remedy = "Expected {low = 1e-4, high = 1e-2, log = true}, with low < high and 0 < low for log."
    try:
        given = Range(**entry)
        low, high = (_checked(name, end, where) for end in (given.low, given.high))
        checked = Range(low=low, high=high, log=given.log)  # whole numbers only for counts
    except ValidationError:
        raise UsageError(f"{where} cannot be {entry}. {remedy}") from None
    if checked.low >= checked.high or (checked.log and checked.low <= 0):
        raise UsageError(f"{where} cannot be {entry}. {remedy}")
    return checked
