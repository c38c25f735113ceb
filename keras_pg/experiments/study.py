"""study.log: an Optuna journal, which unlike SQLite is safe on shared storage."""

import json
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import filelock

from keras_pg.collection.environments.task import same_environment
from keras_pg.errors import UsageError, command_line, writing_to
from keras_pg.experiments.search_space import Space
from keras_pg.runs.files import Damaged
from keras_pg.runs.lock import LOCK, acquire
from keras_pg.settings.config import Config
from keras_pg.settings.layering import flag
from keras_pg.training.plan import Plan

try:
    import optuna
except ModuleNotFoundError:
    raise UsageError("tune needs Optuna. Install it with: pip install optuna") from None
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import TrialState

RANDOM_TRIALS = 6
SECONDS_FOR_THE_LOCK = 60
# A trial's score means the same whatever these are.
INCIDENTAL = {"solved_at", "threads", "workers", "video", "checkpoint_seconds"}


class Journal(BaseJournalBackend):
    """Optuna's format. Its own backend gives up at a torn line, and its locks outlive a kill."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped_lines: list[int] = []
        self._records: list[dict[str, Any]] = []
        self._bytes_read = self._lines_read = 0

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        if not self.path.exists():
            return []
        with writing_to(self.path), self.path.open("rb") as file:
            file.seek(self._bytes_read)
            whole_lines = file.read().split(b"\n")[:-1]  # the last may still be being written
        for line in whole_lines:
            self._bytes_read += len(line) + 1
            self._lines_read += 1
            try:
                self._records.append(json.loads(line))
            except ValueError:
                if line.strip():
                    self.skipped_lines.append(self._lines_read)
        return self._records[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs).encode()
        try:
            held = acquire(self.path.with_name(f"{LOCK}.study"), SECONDS_FOR_THE_LOCK)
        except filelock.Timeout as refusal:
            raise UsageError(
                f"Cannot write to {self.path}: another process keeps {refusal.lock_file} locked. "
                "End that process, and run the command again."
            ) from None
        try:
            with writing_to(self.path), self.path.open("a+b") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
                torn = file.read(1) not in (b"", b"\n")
                file.write(b"\n" + lines if torn else lines)
                file.flush()
                os.fsync(file.fileno())
        finally:
            held.release()


def sampler(seed: int | None = None) -> optuna.samplers.TPESampler:
    return optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)


def open_study(folder: Path, report: Callable[[str], None] | None = None) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal = Journal(folder / "study.log")
    try:
        study = optuna.create_study(
            storage=JournalStorage(journal),
            sampler=sampler(),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=3),
            study_name="keras-pg",
            direction="maximize",
            load_if_exists=True,
        )
    except UsageError:
        raise
    except Exception as error:  # a record that is JSON but not Optuna's fails in any way
        raise Damaged(
            f"{journal.path} is damaged ({error!r}). Restore it, or choose another --run-dir."
        ) from None
    if report and journal.skipped_lines:
        numbers = ", ".join(map(str, journal.skipped_lines[:10]))
        report(f"Skipping the lines of {journal.path} that cannot be read: {numbers}.")
    return study


def close_abandoned_trials(study: optuna.Study) -> None:
    """Call only while no trial runs. Optuna has no state for them but failure."""
    for trial in study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
        optuna.Trial(study, trial._trial_id).set_user_attr("interrupted", True)
        study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)


def finished_trials(study: optuna.Study) -> int:
    """An interrupted trial is not counted, so that another takes its place."""
    return sum(
        trial.state.is_finished() and "interrupted" not in trial.user_attrs
        for trial in study.get_trials(deepcopy=False)
    )


def require_same_study(
    study: optuna.Study, plan: Plan, given: Collection[str], space: Space, folder: Path
) -> None:
    now = {name: json.dumps(value) for name, value in plan.config.portable().items()}
    now |= {name: str(entry) for name, entry in space.items()}
    if "definition" not in study.user_attrs:
        study.set_user_attr("definition", now)
        study.set_user_attr("fingerprint", plan.task.fingerprint)
    if not same_environment(study.user_attrs.get("fingerprint"), plan.task.fingerprint):
        raise UsageError(
            f"{plan.task.source.name} has been edited since the study in {folder} began. "
            "Undo the edit, or choose another --run-dir."
        )
    before = dict(study.user_attrs["definition"])
    if before.get("final_entropy_bonus") == "[0.0]" and "final_entropy_bonus" not in space:
        before["final_entropy_bonus"] = "0.0"  # a choice of one value is that value
    # A setting that is newer than the study counts only once the user asks for it.
    for name in sorted({*before, *given, *space} & Config.model_fields.keys() - INCIDENTAL):
        if before.get(name) != now.get(name):
            raise UsageError(
                f"The study in {folder} has {flag(name)} {before.get(name, 'unset')}, not "
                f"{now.get(name, 'unset')}. Repeat its command{_with(name, before.get(name))}, "
                "or choose another --run-dir."
            )


def _with(name: str, recorded: str | None) -> str:
    """The flag for a number, which the same command no longer gives if a default has changed."""
    is_number = recorded and recorded.lstrip("-")[:1].isdigit()
    return f" with {command_line(flag(name), recorded)}" if is_number else ""
