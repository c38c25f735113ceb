"""Searches settings with Optuna, then confirms the leaders on fresh seeds."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from keras_pg.errors import TrainingError, UsageError, writing_to
from keras_pg.experiments.compare import compare, explain, seed_folder
from keras_pg.experiments.jobs import holds_other_settings, placed, run_of, train_or_resume
from keras_pg.experiments.results import Result
from keras_pg.experiments.runners import Runner, how_to_go_on, run_jobs
from keras_pg.experiments.search_space import NOT_SEARCHABLE, Space, suggest
from keras_pg.experiments.study import (
    TrialState,
    close_abandoned_trials,
    finished_trials,
    open_study,
    optuna,
    require_same_study,
    sampler,
)
from keras_pg.runs.files import keep_aside, write_text
from keras_pg.runs.metrics import SCORE
from keras_pg.settings.layering import Layer, to_toml
from keras_pg.training.plan import Plan, varied
from keras_pg.training.report import number

LEADERS = 3
CONFIRMATION_OFFSET = 1_000_000  # keeps its seeds apart from the trials', however many they become
# Unless the user gave them, `train` chooses these for its own machine and budget.
LEFT_TO_TRAIN = {"threads", "workers", "video", "backend", "eval_every"}


@dataclass(frozen=True)
class Base:
    """What every trial starts from."""

    plan: Plan
    given: Collection[str]  # the names of the settings that the user gave

    def trying(self, settings: Layer) -> Plan:
        """A setting can bring another along, so the user's are laid over the trial's."""
        names = [name for name in self.given if name not in NOT_SEARCHABLE]
        return varied(self.plan, settings | {n: getattr(self.plan.config, n) for n in names})


def prune(trial: optuna.Trial, trainer: Any, metrics: dict[str, float]) -> None:
    """A hook that ends a trial whose evaluations lag behind the median of earlier ones."""
    if SCORE in metrics:
        trial.report(metrics[SCORE], trainer.steps // trainer.config.eval_every)
        if trial.should_prune():
            raise optuna.TrialPruned


def run_trial(base: Base, space: Space, folder: Path) -> str:
    study = open_study(folder)
    trial = study.ask()
    seed, place = base.plan.config.seed + trial.number, folder / "trials" / f"{trial.number:04d}"
    study.sampler = sampler(seed % 2**32)
    try:
        if place.exists():
            keep_aside(place, f"{place} is from a trial that the study has no record of.")
        trial.set_user_attr("settings", settings := suggest(trial, space))
        plan = placed(base.trying(settings), place, seed=seed)
        train_or_resume(plan, [partial(prune, trial)])
        score = run_of(plan).summary["return_mean"]
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
        return f"trial {trial.number}: pruned"
    except Exception as error:
        # A full disk says nothing about the settings, so that trial is left to be replaced.
        if not isinstance(error.__context__, OSError):
            study.tell(trial, state=TrialState.FAIL)
        return f"trial {trial.number}: failed. {explain(error)}"
    study.tell(trial, score)
    return f"trial {trial.number}: {number(score)} with {json.dumps(settings)}"


def search(
    base: Base,
    space: Space,
    trials: int,
    folder: Path,
    runner: Runner,
    report: Callable[[str], None],
) -> dict[str, Layer]:
    """Runs the trials that the study still lacks, and gives the leaders' settings."""
    study = open_study(folder, report)
    require_same_study(study, base.plan, base.given, space, folder)
    close_abandoned_trials(study)
    done = finished_trials(study)
    report(f"{trials} trials in {folder}: {done} finished. Searching {', '.join(space)}.")
    jobs = dict.fromkeys(range(done, trials), partial(run_trial, base, space, folder))
    try:
        for _, outcome in run_jobs(runner, jobs, folder):
            report(outcome if isinstance(outcome, str) else f"A trial crashed. {explain(outcome)}")
    finally:
        with suppress(UsageError):  # if the disk is full, the next command closes them
            close_abandoned_trials(study)
    complete = study.get_trials(states=[TrialState.COMPLETE])
    complete = [trial for trial in complete if "settings" in trial.user_attrs]
    if not complete:
        remedy = (
            "Use a new --run-dir." if finished_trials(study) >= trials else how_to_go_on(folder)
        )
        raise TrainingError(f"No trial finished. Correct the failure above. {remedy}")
    leaders = sorted(complete, key=lambda trial: trial.values, reverse=True)[:LEADERS]
    return {f"trial-{trial.number}": trial.user_attrs["settings"] for trial in leaders}


def confirm(
    base: Base,
    leaders: dict[str, Layer],
    seeds: int,
    folder: Path,
    runner: Runner,
    report: Callable[[str], None],
) -> tuple[str, list[Result]]:
    """A trial's score is inflated by its lucky seed, so the winner is chosen on new ones."""
    candidates, place = {"defaults": {}, **leaders}, folder / "confirm"
    first = base.plan.config.seed + CONFIRMATION_OFFSET
    variants = {label: base.trying(settings) for label, settings in candidates.items()}
    for label in leaders:
        run = seed_folder(place, label, first)
        if holds_other_settings(placed(variants[label], run, seed=first)):
            keep_aside(run.parent, f"{run.parent} was trained with other settings than {label}'s.")
    results = compare(variants, range(first, first + seeds), place, runner, report)
    scores = {result.variant: result.iqm for result in results if result.iqm is not None}
    if not scores:
        raise TrainingError("Every confirming run failed, so best.toml was not written.")
    winner = max(scores, key=scores.__getitem__)
    left_out = {"seed", "cluster", *LEFT_TO_TRAIN.difference(base.given)}
    resolved = variants[winner].config.portable()
    names = [name for name in (*candidates[winner], *resolved) if name not in left_out]
    with writing_to(folder / "best.toml"):
        write_text(folder / "best.toml", to_toml({name: resolved[name] for name in names}))
    return winner, results
