"""Searches settings with Optuna, then confirms the leaders on fresh seeds."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from keras_pg.errors import TrainingError, UsageError
from keras_pg.experiments.compare import compare, explain
from keras_pg.experiments.jobs import placed, run_of, train_or_resume
from keras_pg.experiments.results import Result
from keras_pg.experiments.runners import Runner, run_jobs
from keras_pg.experiments.search_space import Space, suggest
from keras_pg.runs.files import write_text
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, flag, to_toml
from keras_pg.training.display import Display, number
from keras_pg.training.plan import Plan, varied

try:
    import optuna
except ModuleNotFoundError:
    raise UsageError("tune needs Optuna. Install it with: pip install optuna") from None
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

LEADERS = 3
RANDOM_TRIALS = 6
CONFIRMATION_OFFSET = 1_000_000  # keeps its seeds apart from the trials', however many they become


def open_study(folder: Path) -> optuna.Study:
    """A journal file, unlike SQLite, is safe on shared storage."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(folder / "study.log"))),
        sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=3),
        study_name="keras-pg",
        direction="maximize",
        load_if_exists=True,
    )


class Pruning(Display):
    """Ends a trial whose evaluations lag behind the median of earlier ones."""

    def __init__(self, trial: optuna.Trial, eval_every: int) -> None:
        super().__init__(quiet=True)
        self.trial, self.eval_every = trial, eval_every

    def evaluated(self, steps: int, mean_return: float) -> None:
        self.trial.report(mean_return, steps // self.eval_every)
        if self.trial.should_prune():
            raise optuna.TrialPruned


def run_trial(base: Plan, space: Space, folder: Path) -> str:
    study = open_study(folder)
    trial = study.ask()
    seed = base.config.seed + trial.number
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed % 2**32)
    try:
        trial.set_user_attr("settings", settings := suggest(trial, space))
        plan = placed(varied(base, settings), folder / "trials" / f"{trial.number:04d}", seed=seed)
        train_or_resume(plan, Pruning(trial, plan.config.eval_every or 1))
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
        return f"trial {trial.number}: pruned"
    except Exception as error:
        study.tell(trial, state=TrialState.FAIL)
        return f"trial {trial.number}: failed. {explain(error)}"
    score = run_of(plan).summary["return_mean"]
    study.tell(trial, score)
    return f"trial {trial.number}: {number(score)} with {json.dumps(settings)}"


def search(
    base: Plan,
    space: Space,
    trials: int,
    folder: Path,
    runner: Runner,
    report: Callable[[str], None],
) -> dict[str, Layer]:
    """Runs the trials that the study still lacks, and gives the leaders' settings."""
    study = open_study(folder)
    _require_same_study(study, base.config, space, folder)
    # An interrupted trial never reaches a final state, so another takes its place.
    done = sum(trial.state.is_finished() for trial in study.trials)
    report(f"{trials} trials in {folder}: {done} finished. Searching {', '.join(space)}.")
    jobs = dict.fromkeys(range(done, trials), partial(run_trial, base, space, folder))
    for _, outcome in run_jobs(runner, jobs, folder):
        report(outcome if isinstance(outcome, str) else f"A trial crashed. {explain(outcome)}")
    complete = study.get_trials(states=[TrialState.COMPLETE])
    if not complete:
        raise TrainingError(
            "No trial finished. Correct the failure above, and use a new --run-dir."
        )
    leaders = sorted(complete, key=lambda trial: trial.values, reverse=True)[:LEADERS]
    return {f"trial-{trial.number}": trial.user_attrs["settings"] for trial in leaders}


def confirm(
    base: Plan,
    given: Layer,
    leaders: dict[str, Layer],
    seeds: int,
    folder: Path,
    runner: Runner,
    report: Callable[[str], None],
) -> tuple[str, list[Result]]:
    """A trial's score is inflated by its lucky seed, so the winner is chosen on new ones."""
    candidates = {"defaults": {}, **leaders}
    first = base.config.seed + CONFIRMATION_OFFSET
    variants = {label: varied(base, settings) for label, settings in candidates.items()}
    results = compare(variants, range(first, first + seeds), folder / "confirm", runner, report)
    scores = {result.variant: result.iqm for result in results if result.iqm is not None}
    if not scores:
        raise TrainingError("Every confirming run failed, so best.toml was not written.")
    winner = max(scores, key=scores.__getitem__)
    wanted = {"env", "algo", *given, *candidates[winner]} - {"seed", "cluster"}
    best = {k: v for k, v in variants[winner].config.portable().items() if k in wanted}
    write_text(folder / "best.toml", to_toml(best))
    return winner, results


def _require_same_study(study: optuna.Study, config: Config, space: Space, folder: Path) -> None:
    now = {name: json.dumps(value) for name, value in config.portable().items()}
    now |= {name: str(entry) for name, entry in space.items()}
    if not study.user_attrs:
        study.set_user_attr("definition", now)
    before = study.user_attrs["definition"]
    for name in sorted({*before, *now}):
        if before.get(name) != now.get(name):
            raise UsageError(
                f"The study in {folder} has {flag(name)} {before.get(name)}, not {now.get(name)}. "
                "Repeat its command, or choose another --run-dir."
            )
