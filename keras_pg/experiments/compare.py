"""Variants across seeds, each as an ordinary run folder."""

import dataclasses
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from keras_pg.errors import TrainingError, UsageError, writing_to
from keras_pg.experiments.jobs import is_finished, placed, run_of, train_or_resume
from keras_pg.experiments.results import Outcome, Result, outcome_of, summarise, write_tables
from keras_pg.experiments.runners import Runner, run_jobs
from keras_pg.runs.folder import folder_name, new_folder
from keras_pg.training.plan import Plan
from keras_pg.training.report import number

MOST_EVALUATIONS = 200  # that a shared grid may ask of the longest variant


def experiment_folder(plan: Plan, path: Path | None, label: str) -> Path:
    if path is None:
        return new_folder(plan.home, plan.task.source.name, label)
    folder = plan.home / path.expanduser()
    if (folder / "checkpoints").is_dir():
        raise UsageError(f"--run-dir {path} is a single run's folder. Choose another.")
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def seed_folder(folder: Path, label: str, seed: int) -> Path:
    return folder / folder_name(label) / f"seed-{seed}"


def on_one_grid(variants: Mapping[str, Plan], chosen: Collection[str]) -> dict[str, Plan]:
    """Evaluates all at the same steps, except those whose `eval_every` the user has `chosen`."""
    configs = [plan.config for plan in variants.values()]
    grids = {config.eval_every for config in configs if config.eval_every}
    if len(grids) < 2:
        return dict(variants)
    grid = max(min(grids), max(config.steps for config in configs) // MOST_EVALUATIONS)
    return {
        label: plan
        if label in chosen
        else dataclasses.replace(plan, config=plan.config.model_copy(update={"eval_every": grid}))
        for label, plan in variants.items()
    }


def compare(
    variants: Mapping[str, Plan],
    seeds: Sequence[int],
    folder: Path,
    runner: Runner,
    report: Callable[[str], None] = print,
) -> list[Result]:
    """Trains what `folder` still lacks, then writes results.csv and runs.csv there."""
    if len({folder_name(label).lower() for label in variants}) < len(variants):
        raise UsageError(f"{', '.join(variants)} would share a folder. Rename one of the files.")
    plans = {
        (label, seed): placed(plan, seed_folder(folder, label, seed), seed=seed)
        for seed in seeds
        for label, plan in variants.items()
    }
    jobs = {
        key: partial(train_or_resume, plan) for key, plan in plans.items() if not is_finished(plan)
    }
    report(f"{len(plans)} runs in {folder}: {len(plans) - len(jobs)} finished, {len(jobs)} to go.")
    errors = {}
    for (label, seed), error in run_jobs(runner, jobs, folder):
        if error is None:
            summary = run_of(plans[label, seed]).summary
            score = number(summary["return_mean"])
            report(f"{label}, seed {seed}: {score} in {summary['seconds']:.0f} s")
        else:
            errors[label, seed] = f"{type(error).__name__}: {error}"
            report(f"{label}, seed {seed}: failed. {explain(error)}")
    grid = _shared_grid([plan for key, plan in plans.items() if key not in errors], report)
    outcomes = [
        (
            Outcome(label, seed, error=errors[label, seed])
            if (label, seed) in errors
            else outcome_of(label, seed, run_of(plan), plan.solved_at, grid)
        )._replace(step_budget=plan.config.steps)
        for (label, seed), plan in plans.items()
    ]
    results = summarise(outcomes)
    write_tables(folder, results, outcomes)
    return results


def _shared_grid(finished: Sequence[Plan], report: Callable[[str], None]) -> int:
    """Runs that were evaluated at different intervals can only be timed by the longest of them."""
    steps = sorted({run_of(plan).settings().get("eval_every", 0) for plan in finished} - {0})
    if len(steps) < 2:
        return 1
    if any(plan.solved_at is not None for plan in finished):
        report(
            f"These runs were evaluated every {steps[0]:,} to {steps[-1]:,} steps, so steps to "
            f"solve are only known to {steps[-1]:,}. For finer ones, use a new --run-dir with "
            f"--eval-every {steps[0]}."
        )
    return int(steps[-1])


def explain(error: BaseException) -> str:
    """Our own errors by their message, and the user's with their traceback."""
    if isinstance(error, TrainingError | UsageError):
        return str(error)
    return "".join(traceback.format_exception(error))
