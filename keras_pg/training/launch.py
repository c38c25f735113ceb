"""Gets a run ready to train: a new one, or one that is resumed. Nothing here needs TensorFlow."""

import dataclasses
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from keras_pg.errors import UsageError, writing_to
from keras_pg.runs import checkpoints
from keras_pg.runs.checkpoints import Checkpoint
from keras_pg.runs.folder import Run, claim, folder_name, new_folder, open_run
from keras_pg.runs.lock import lock
from keras_pg.runs.metrics import read_rows
from keras_pg.settings.config import Config, names_of
from keras_pg.settings.layering import Layer, flag, usual_eval_every, validate
from keras_pg.settings.references import importable_name
from keras_pg.settings.traits import Is
from keras_pg.training.origin import open_origin
from keras_pg.training.plan import Plan, make_plan


@dataclass(frozen=True)
class Launch:
    plan: Plan
    run: Run
    lock: filelock.BaseFileLock
    checkpoint: Checkpoint | None = None
    started_at: float = field(default_factory=time.monotonic)


def start(plan: Plan) -> Launch:
    config = plan.config
    _reach_cluster(config)
    label = f"{folder_name(config.algo_name)}-seed{config.seed}"
    chosen = config.run_dir and plan.home / config.run_dir.expanduser()
    with writing_to(chosen or plan.home):
        run, held = claim(chosen or new_folder(plan.home, plan.task.source.name, label))
        run.write_settings(config)
    return Launch(plan, _hinting(run, config), held)


def resume(path: str | Path | Run, given: Layer) -> Launch:
    run = open_run(path)
    if given.get("run_dir", run.path).expanduser().resolve() != run.path.resolve():
        raise UsageError("--resume continues a run in its own folder. Leave --run-dir out.")
    checkpoints.load_latest(run.checkpoints)  # refuses a newer format before its settings puzzle us
    recorded = run.settings() | run.objects
    if "steps" in given and recorded["eval_every"] == usual_eval_every(recorded["steps"]):
        del recorded["eval_every"]
    if "log_info" in given and recorded["backend"] == "compiled":
        raise UsageError(
            f"{run.path} runs on a twin, which has no info. Use --log-info with evaluate, or go on "
            f"in a new run with --start-from {run.path}."
        )
    return reopen(run, make_plan(recorded | given, resumed=True))


def reopen(run: Run, plan: Plan) -> Launch:
    """Continues `run` under `plan`, if the two agree."""
    with writing_to(run.path):
        held = lock(run.path)
    try:
        checkpoint, damage = checkpoints.load_latest(run.checkpoints)
        require_same_settings(
            run, checkpoint.settings if checkpoint else run.settings(), plan.config
        )
        if checkpoint:
            plan = plan.continuing(checkpoint.policy.blueprint, f"The environment of {run.path}")
            require_enough_steps(
                run, plan.config.steps, checkpoint.settings["steps"], checkpoint.steps
            )
        elif run.saved_model.exists() or read_rows(run.metrics_file):
            raise UsageError(
                f"{run.checkpoints} holds no checkpoint, so resuming would erase the run. Restore "
                f"it, or train again in a new folder with --config {run.config_file}."
            )
        elif plan.config.start_from:  # it was killed before its first checkpoint
            plan = plan.starting_from(open_origin(plan.config.start_from))
        _reach_cluster(plan.config)
        with writing_to(run.path):
            if Config(**run.settings()).portable() != Config(**dict(plan.config)).portable():
                run.summary_file.unlink(missing_ok=True)  # it describes the earlier settings
            run.write_settings(plan.config)
    except BaseException:
        held.release()
        raise
    return Launch(
        dataclasses.replace(plan, notes=tuple(damage)), _hinting(run, plan.config), held, checkpoint
    )


def require_enough_steps(run: Run, wanted: int, planned: int, taken: int) -> None:
    if wanted < min(planned, taken):
        raise UsageError(
            f"--steps {wanted:,} is fewer than the {taken:,} that {run.path} has taken. "
            "--steps is the total, so give a larger one."
        )


def require_same_settings(run: Run, recorded: Layer, config: Config) -> None:
    before, now = Config(**validate(recorded)).portable(), config.portable()
    adjustable = names_of(Is.ADJUSTABLE)
    for name in Config.model_fields:
        old, new = before.get(name), now.get(name)
        if old == new or name in adjustable or (name == "env" and None in (old, new)):
            continue
        if name in names_of(Is.REFERENCE) and _stands_for(old, new):
            continue
        raise UsageError(
            f"{flag(name)} {new!r} conflicts with {run.path}, which was trained with {old!r}. "
            f"Only {', '.join(map(flag, adjustable))} can change. For the rest, start a new run."
        )


def _stands_for(old: Any, new: Any) -> bool:
    """Whether `new` can be what `old` named: after a move, with its version, or as an object."""
    if isinstance(old, list):
        return len(old) == len(new) and all(map(_stands_for, old, new))
    if not (old and new):
        return False
    file, in_file, name = old.rpartition(".py:")
    moved = bool(in_file) and not Path(f"{file}.py").exists() and new.endswith(f":{name}")
    as_object = "<" in (old[0], new[0]) and old.rpartition(":")[2].strip("<>") == new.rpartition(
        ":"
    )[2].strip("<>")
    return old in (new, new.rpartition("-v")[0]) or moved or as_object


def _hinting(run: Run, config: Config) -> Run:
    objects = {name: getattr(config, name) for name in ("env", "wrapper")}
    return Run(run.path, importable_name(config.env) or run.env_hint, objects)


def _reach_cluster(config: Config) -> None:
    if config.cluster:
        from keras_pg.collection.pools.cluster import connect

        connect(config.cluster)
