"""Gets a run ready to train: a new one, or one that is resumed. Nothing here needs TensorFlow."""

import dataclasses
import time
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import filelock

from keras_pg.collection.environments.task import require_same_spaces
from keras_pg.errors import UsageError, writing_to
from keras_pg.runs import checkpoints
from keras_pg.runs.checkpoints import Checkpoint
from keras_pg.runs.folder import Run, claim, lock, new_folder, open_run
from keras_pg.runs.metrics import read_rows
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, flag, merge
from keras_pg.training.plan import Plan, make_plan

# The settings that may differ from a checkpoint's.
ADJUSTABLE = (
    "steps",
    "max_seconds",
    "checkpoint_seconds",
    "eval_every",
    "eval_episodes",
    "solved_at",
    "keep",
    "video",
    "workers",
    "cluster",
    "threads",
)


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
    label = f"{config.algo}-seed{config.seed}"
    chosen = config.run_dir and plan.home / config.run_dir.expanduser()
    with writing_to(chosen or plan.home):
        run, held = claim(chosen or new_folder(plan.home, plan.task.source.name, label))
        run.write_settings(config)
    return Launch(plan, run, held)


def resume(path: str | Path, given: Layer) -> Launch:
    run = open_run(path)
    if given.get("run_dir", run.path).expanduser().resolve() != run.path.resolve():
        raise UsageError("--resume continues a run in its own folder. Leave --run-dir out.")
    checkpoints.load_latest(run.checkpoints)  # refuses a newer format before its settings puzzle us
    return reopen(run, make_plan(run.settings() | given))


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
            require_same_spaces(checkpoint.policy, plan.task, f"The environment of {run.path}")
            require_enough_steps(
                run, plan.config.steps, checkpoint.settings["steps"], checkpoint.steps
            )
        elif run.saved_model.exists() or read_rows(run.metrics_file):
            raise UsageError(
                f"{run.checkpoints} holds no checkpoint, so resuming would erase the run. Restore "
                f"it, or train again in a new folder with --config {run.config_file}."
            )
        _reach_cluster(plan.config)
        with writing_to(run.path):
            if Config(**run.settings()).portable() != plan.config.portable():
                run.summary_file.unlink(missing_ok=True)  # it describes the earlier settings
            run.write_settings(plan.config)
    except BaseException:
        held.release()
        raise
    return Launch(dataclasses.replace(plan, notes=tuple(damage)), run, held, checkpoint)


def require_enough_steps(run: Run, wanted: int, planned: int, taken: int) -> None:
    if wanted < min(planned, taken):
        raise UsageError(
            f"--steps {wanted:,} is fewer than the {taken:,} that {run.path} has taken. "
            "--steps is the total, so give a larger one."
        )


def require_same_settings(run: Run, recorded: Layer, config: Config) -> None:
    before, now = Config(**merge(recorded)).portable(), config.portable()
    for name in Config.model_fields:
        old, new = before.get(name), now.get(name)
        if old == new or name in ADJUSTABLE:
            continue
        if name == "env" and (old is None or new is None or _has_moved(old, new)):
            continue
        wrappers = zip_longest(old or (), new or (), fillvalue="") if name == "wrapper" else None
        if wrappers and all(a == b or _has_moved(a, b) for a, b in wrappers):
            continue
        raise UsageError(
            f"{flag(name)} {new!r} conflicts with {run.path}, which was trained with {old!r}. "
            f"Only {', '.join(map(flag, ADJUSTABLE))} can change. For the rest, start a new run."
        )


def _has_moved(old: str, new: str) -> bool:
    """Whether `old` named a file that is gone, and `new` names the same thing elsewhere."""
    file, in_file, name = old.rpartition(".py:")
    return bool(in_file) and not Path(f"{file}.py").exists() and new.endswith(f":{name}")


def _reach_cluster(config: Config) -> None:
    if config.cluster:
        from keras_pg.collection.pools.cluster import connect

        connect(config.cluster)
