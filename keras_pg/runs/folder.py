"""Where a run's files are, and who may write them."""

import itertools
import json
import re
import shlex
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from keras_pg.errors import UsageError, writing_to
from keras_pg.policy.inference import Policy
from keras_pg.runs.files import Damaged, check_format, read_archive, write_text
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, merge, read_layer, to_toml

LOCK = ".lock"
NUMPY_POLICY = "assets.extra/policy.npz"  # inside the SavedModel, so both are replaced together


@dataclass(frozen=True)
class Run:
    """A run's folder."""

    path: Path

    @property
    def config_file(self) -> Path:
        return self.path / "config.toml"

    @property
    def summary_file(self) -> Path:
        return self.path / "summary.json"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def saved_model(self) -> Path:
        return self.path / "saved_model"

    @property
    def short_path(self) -> Path:
        """As the user would type it."""
        inside = self.path.is_relative_to(Path.cwd())
        return self.path.relative_to(Path.cwd()) if inside else self.path

    @property
    def resume_command(self) -> str:
        return f"keras-pg train --resume {shlex.quote(str(self.short_path))}"

    @property
    def summary(self) -> dict[str, Any]:
        """Written when the run is finished."""
        summary: dict[str, Any] = json.loads(self.summary_file.read_bytes())
        check_format(summary, self.summary_file)
        return summary

    def settings(self) -> Layer:
        return merge(read_layer(self.config_file))

    def write_settings(self, config: Config) -> None:
        write_text(self.config_file, to_toml(config.portable()))

    def policy(self) -> Policy:
        file = self.saved_model / NUMPY_POLICY
        if not file.is_file():
            raise UsageError(f"{self.path} has no exported policy yet. Run: {self.resume_command}")
        return _read_policy(file, f"Export it again with: {self.resume_command}")


def open_run(path: str | Path) -> Run:
    run = Run(Path(path).expanduser().absolute())
    if not run.config_file.is_file():
        inside = sorted(run.path.glob("*/config.toml")) + sorted(run.path.glob("*/*/config.toml"))
        hint = (
            f"Did you mean {inside[-1].parent}?" if inside else "Runs are under logs/ by default."
        )
        raise UsageError(f"{path} is not a run's folder: it holds no config.toml. {hint}")
    if run.summary_file.is_file():
        try:
            _ = run.summary  # refuses a newer format before its settings puzzle us
        except (json.JSONDecodeError, KeyError):
            raise Damaged(f"{run.summary_file} is damaged. Delete it and resume the run.") from None
    return run


def load(path: str | Path) -> Policy:
    """A run's exported policy, in NumPy. `path` is the run's folder or its SavedModel."""
    path = Path(path).expanduser()
    if (path / NUMPY_POLICY).is_file():
        return _read_policy(path / NUMPY_POLICY, "Resume its run to export it again.")
    return open_run(path).policy()


def _read_policy(file: Path, remedy: str) -> Policy:
    try:
        return Policy.from_arrays(read_archive(file)[0])
    except Damaged as error:
        raise UsageError(f"{error} {remedy}") from None


def lock(folder: Path) -> filelock.BaseFileLock:
    """The system releases it when the process ends, however it ends."""
    held = filelock.FileLock(folder / LOCK, timeout=0, thread_local=False)
    try:
        held.acquire()
    except filelock.Timeout:
        raise UsageError(
            f"Another trainer is writing to {folder}. Wait for it, or choose another --run-dir."
        ) from None
    return held


def claim(path: Path) -> tuple[Run, filelock.BaseFileLock]:
    """Takes a folder that is new or empty."""
    run = Run(path)
    require_vacant(run)
    run.path.mkdir(parents=True, exist_ok=True)
    held = lock(run.path)
    require_vacant(run)  # another trainer may have come and gone meanwhile
    return run, held


def new_folder(home: Path, env_name: str, label: str) -> Path:
    parent = home / "logs" / folder_name(env_name.rpartition(":")[2])
    with writing_to(parent):
        parent.mkdir(parents=True, exist_ok=True)
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{label}"
    for attempt in itertools.count(1):
        path = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
        with writing_to(path), suppress(FileExistsError):
            path.mkdir()
            break
    return path


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("._") or "unnamed"


def require_vacant(run: Run) -> None:
    if run.path.is_file() or any(
        entry.name != LOCK and entry.suffix != ".partial" for entry in run.path.glob("*")
    ):
        remedy = (
            f", or continue it with: {run.resume_command}" if run.config_file.is_file() else "."
        )
        raise UsageError(f"--run-dir {run.path} is already in use. Choose an empty folder{remedy}")
