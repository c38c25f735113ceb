"""Where a run's files are."""

import itertools
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock

from keras_pg.errors import UsageError, command_line, writing_to
from keras_pg.policy.inference import Policy
from keras_pg.runs import checkpoints, migrations
from keras_pg.runs.checkpoints import Scored, policy_from
from keras_pg.runs.files import Damaged, read_archive, write_text
from keras_pg.runs.lock import LOCK, lock
from keras_pg.runs.summary import as_table, read_summary
from keras_pg.settings.config import Config, Settings
from keras_pg.settings.layering import Layer, read_layer, read_toml, to_toml, validate

NUMPY_POLICY = "assets.extra/policy.npz"  # inside the SavedModel, so both are replaced together
LEFT_OUT_BY_TUNE = 5  # settings, at most, from best.toml


@dataclass(frozen=True)
class Run:
    """A run's folder."""

    path: Path
    env_hint: str = field(default="FILE.py:NAME", compare=False, repr=False)  # if it records none
    objects: Layer = field(default_factory=dict, compare=False, repr=False)  # as Python gave them

    def __fspath__(self) -> str:
        return str(self.path)

    def plot(self, tag: str = "episode/return") -> Any:
        """A figure of the learning curve, with maps of the policy if it has two inputs."""
        from keras_pg.runs.plots.maps import run_figure  # here, so that `load` needs NumPy alone

        return run_figure(self, tag)

    def _repr_html_(self) -> str | None:
        return as_table(self.summary, self.short_path) if self.summary_file.is_file() else None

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
        return self.command("train", "--resume")

    def command(self, *words: str) -> str:
        """A command on this run, which names the environment if the run does not."""
        recorded = True
        with suppress(UsageError):
            recorded = "env" in read_toml(self.config_file)
        env = () if recorded else ("--env", self.env_hint)
        return command_line("keras-pg", *words, self.short_path, *env)

    @property
    def summary(self) -> dict[str, Any]:
        """Written when the run is finished."""
        return read_summary(self.summary_file, f"Move it away, then run: {self.resume_command}")

    def settings(self) -> Layer:
        """All that it was trained with. No default stands in for one that the file has lost."""
        if not self.config_file.exists() and (
            latest := checkpoints.load_latest(self.checkpoints)[0]
        ):
            return validate(latest.settings)
        remedy = "Mend it, or move it away: the checkpoint holds a copy of the settings."
        try:
            recorded = migrations.settings(read_layer(self.config_file))
        except UsageError as error:
            raise Damaged(f"{error}\n{remedy}") from None
        if lost := _lacking(recorded):
            raise Damaged(
                f"{self.config_file} is damaged: it lacks {', '.join(lost[:4])}. {remedy}"
            )
        return recorded

    def write_settings(self, config: Config) -> None:
        write_text(self.config_file, to_toml(config.portable()))

    def policy(self) -> Policy:
        file = self.saved_model / NUMPY_POLICY
        if not file.is_file():
            raise UsageError(f"{self.path} has no exported policy yet. Run: {self.resume_command}")
        return _read_policy(file, f"Export it again with: {self.resume_command}")

    def exported_best(self) -> Scored | None:
        """The exported policy, if there is a whole one and an evaluation chose it."""
        with suppress(Damaged, KeyError):
            arrays, facts = read_archive(self.saved_model / NUMPY_POLICY)
            if facts["score"] is not None:
                return Scored(policy_from(arrays, facts), facts["score"], facts["step"])
        return None


def read_config(path: Path) -> Layer:
    """A --config file. One that an earlier release wrote in full still repeats its run."""
    layer = read_layer(path.expanduser())
    migrated = migrations.settings(layer)
    return layer if len(_lacking(migrated)) > LEFT_OUT_BY_TUNE else migrated


def _lacking(recorded: Layer) -> list[str]:
    fields = Settings.model_fields.items()
    return [
        n for n, f in fields if (f.is_required() or f.default is not None) and n not in recorded
    ]


def open_run(path: str | Path | Run) -> Run:
    run = path if isinstance(path, Run) else Run(Path(path).expanduser().absolute())
    if not (run.config_file.is_file() or any(run.checkpoints.glob("step-*.npz"))):
        inside = sorted(run.path.glob("*/config.toml")) + sorted(run.path.glob("*/*/config.toml"))
        hint = (
            f"Did you mean {inside[-1].parent}?" if inside else "Runs are under logs/ by default."
        )
        raise UsageError(f"{path} is not a run's folder: it holds no config.toml. {hint}")
    if run.summary_file.exists():
        _ = run.summary  # refuses a newer format before its settings puzzle us
    return run


def load(path: str | Path | Run) -> Policy:
    """A run's exported policy, in NumPy. `path` is the run's folder or its SavedModel."""
    path = Path(path).expanduser()
    if (path / NUMPY_POLICY).is_file():
        return _read_policy(path / NUMPY_POLICY, "Resume its run to export it again.")
    return open_run(path).policy()


def _read_policy(file: Path, remedy: str) -> Policy:
    try:
        return policy_from(*read_archive(file))
    except Damaged as error:
        raise UsageError(f"{error} {remedy}") from None
    except (KeyError, TypeError, ValueError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{file} holds no whole policy ({error!r}). {remedy}") from None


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
        not entry.name.startswith(LOCK) and entry.suffix != ".partial"
        for entry in run.path.glob("*")
    ):
        remedy = (
            f", or continue it with: {run.resume_command}" if run.config_file.is_file() else "."
        )
        raise UsageError(f"--run-dir {run.path} is already in use. Choose an empty folder{remedy}")
