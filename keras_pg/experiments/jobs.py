"""One run of an experiment: planned here, trained wherever a runner puts it."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from keras_pg.collection.environments.task import same_environment
from keras_pg.errors import UsageError, reporting_files, writing_to
from keras_pg.runs.files import write_text
from keras_pg.runs.folder import Run, open_run, require_vacant
from keras_pg.settings.config import Config, names_of
from keras_pg.settings.layering import Layer, merge
from keras_pg.settings.traits import Is
from keras_pg.training import launch
from keras_pg.training.api import execute
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Patience
from keras_pg.training.plan import Plan, make_plan

# The cores go to running several at once.
SHARING_THE_MACHINE = {"threads": 1, "video": False}
GIVEN = ".given"  # beside a variant's runs: the names of the settings that its command gave


def plan_variant(settings: Layer) -> Plan:
    alone = {name: value for name, value in settings.items() if name not in ("cluster", "run_dir")}
    return make_plan(SHARING_THE_MACHINE | {"workers": 0} | alone)


def taken_up(plan: Plan, settings: Layer, runs: Path) -> Plan:
    """`plan`, which was made from `settings`, as the runs in this folder must go on."""
    _record_given(settings, runs)
    continued = _as_begun(settings, runs)
    return plan if continued == settings else plan_variant({"seed": plan.config.seed} | continued)


def _as_begun(settings: Layer, runs: Path) -> Layer:
    """What no command gave stays as the runs in this folder have it, whatever is now the default.

    A setting that was given then and is not now takes its default, and so is refused.
    """
    begun = [Run(file.parent) for file in sorted(runs.glob("*/config.toml"))]
    if not begun:
        return settings
    record = runs / GIVEN
    given = record.read_text(errors="replace").split() if record.is_file() else ()
    own = {"seed", "env", *names_of(Is.ADJUSTABLE), *given}
    kept = {name: v for name, v in open_run(begun[0].path).settings().items() if name not in own}
    return merge(kept, settings)


def _record_given(settings: Iterable[str], runs: Path) -> None:
    if not any(runs.glob("*/config.toml")):
        with writing_to(runs):
            runs.mkdir(parents=True, exist_ok=True)
            write_text(runs / GIVEN, "\n".join(settings))


def placed(plan: Plan, folder: Path, **changes: object) -> Plan:
    config = plan.config.model_copy(update={"run_dir": folder, **changes})
    return dataclasses.replace(plan, config=config)


def run_of(plan: Plan) -> Run:
    assert plan.config.run_dir is not None
    return Run(plan.config.run_dir)


def is_finished(plan: Plan) -> bool:
    """Refuses a folder that holds something else, so that no old result passes for this one."""
    run, config = run_of(plan), plan.config
    if not run.config_file.is_file():
        require_vacant(run)
        return False
    recorded = open_run(run.path).settings()
    launch.require_same_settings(run, recorded, config)
    if not run.summary_file.is_file():
        return False
    if not same_environment(run.summary.get("fingerprint"), plan.task.fingerprint):
        raise UsageError(
            f"{plan.task.source.name} has been edited since {run.path} was trained, so their "
            "scores cannot be compared. Undo the edit, or use a new --run-dir."
        )
    launch.require_enough_steps(run, config.steps, recorded["steps"], run.summary["steps"])
    before, now = Config(**recorded).portable(), config.portable()
    if before["callback"] != now["callback"]:
        raise UsageError(
            f"{run.path} was trained with --callback {before['callback'] or 'left out'}. "
            "Give the same, or use a new --run-dir."
        )
    decisive = ("steps", "max_seconds", "eval_episodes", "keep", "stop_at", "log_info")
    return all(before.get(name) == now.get(name) for name in decisive)


def holds_other_settings(plan: Plan) -> bool:
    run = run_of(plan)
    if not run.config_file.is_file():
        return False
    recorded = run.settings()
    try:
        launch.require_same_settings(run, recorded, plan.config)
    except UsageError:
        return True
    return False


def train_or_resume(plan: Plan, hooks: Sequence[Any] = ()) -> None:
    run = run_of(plan)
    with reporting_files():
        ready = launch.reopen(run, plan) if run.config_file.is_file() else launch.start(plan)
        execute(ready, Display(quiet=True), Patience(quiet=True), hooks, own_process=True)
