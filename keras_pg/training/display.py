"""What a run shows in the terminal."""

import os
import shlex
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from keras_pg.runs.folder import Run
from keras_pg.settings.config import Config
from keras_pg.training.launch import Launch

SECONDS_BETWEEN_LINES = 5


class PlainConsole(Console):
    """Prints names and paths exactly as they are."""

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet)

    def on_broken_pipe(self) -> None:
        """Ctrl-C also ends a `tee` that reads us, and the run must still be saved."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def number(value: float) -> str:
    return f"{value:,.2f}" if 0.1 <= abs(value) < 1e9 else f"{value:.3g}"


class Display:
    """A progress bar on a terminal, and a line every few seconds elsewhere."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.console = PlainConsole(quiet=quiet)
        self.bar = Progress(
            BarColumn(20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            disable=quiet or not self.console.is_terminal,
            refresh_per_second=4,
            transient=True,
        )
        self._task = self.bar.add_task("starting")
        self._total, self._shown_at = 0, 0.0
        self._returns: dict[str, float] = {}

    def started(self, launch: Launch) -> None:
        config, task = launch.plan.config, launch.plan.task
        where = config.backend + (f", {config.workers} workers" if config.workers else "")
        first = launch.checkpoint.steps if launch.checkpoint else 0
        span = (
            f"from step {first:,} to {config.steps:,}" if first else f"for {config.steps:,} steps"
        )
        self.note(
            f"Training {config.algo} on {task.source.name} ({where}, seed {config.seed}) {span}, "
            f"logging to {launch.run.short_path}"
        )
        for note in launch.plan.notes:
            self.note(note)
        self._total = config.steps
        self.bar.update(self._task, total=config.steps, completed=first)
        if not self.bar.disable:
            self.bar.start()

    def note(self, text: str) -> None:
        self.console.print(text)

    def advanced(self, steps: int, episode_return: float | None, speed: float) -> None:
        if episode_return is not None:
            self._returns["return"] = episode_return
        if not self._shown_at:  # the first iteration's speed is mostly compiling
            self._shown_at = time.monotonic()
            return
        wait = SECONDS_BETWEEN_LINES if self.bar.disable else 0.2
        if time.monotonic() - self._shown_at < wait and steps < self._total:
            return
        self._shown_at = time.monotonic()
        minutes, seconds = divmod(round(max(self._total - steps, 0) / speed), 60)
        returns = "".join(f"{name} {number(value)}  " for name, value in self._returns.items())
        status = f"{returns}{speed:,.0f} steps/s  {minutes}:{seconds:02d} left"
        self.bar.update(self._task, completed=steps, description=status)
        if self.bar.disable:
            self.note(f"step {steps:,}  {status}")

    def evaluated(self, steps: int, mean_return: float) -> None:
        self._returns["evaluation"] = mean_return

    def finished(self, run: Run, config: Config, summary: dict[str, Any]) -> None:
        self.close()
        self.note(f"Trained for {summary['steps']:,} steps in {summary['seconds']:.0f} s.")
        if summary["steps"] < config.steps:
            self.note(
                f"--max-seconds ran out with the schedules at {summary['steps'] / config.steps:.0%}"
                f"; a run with --steps {summary['steps']} would complete them in that time. "
                f"Continue this one with: {run.resume_command}"
            )
        self.note(describe_score(summary, config))
        self.note(f"Curves:  tensorboard --logdir {shlex.quote(str(run.short_path))}")
        self.note(f"Watch:   keras-pg play {shlex.quote(str(run.short_path))}")
        self.note(f"Load:    policy = tf.saved_model.load({str(run.short_path / 'saved_model')!r})")
        if "[" in str(run.short_path):
            self.note("TensorFlow cannot load from a path with brackets: move the folder first.")

    def close(self) -> None:
        if not self.bar.disable:
            self.bar.stop()


def describe_score(score: dict[str, Any], config: Config) -> str:
    text = (
        f"Return {number(score['return_mean'])} (std {number(score['return_std'])}, "
        f"worst {number(score['return_min'])}) over {score['episodes']:,} fresh episodes"
    )
    if config.solved_at is not None:
        verdict = "solved" if score["return_mean"] >= config.solved_at else "not solved"
        text += f": {verdict} (threshold {config.solved_at:g})"
    text += "."
    if score["success_rate"] is not None:
        text += f" Success rate {score['success_rate']:.0%}."
    if score["cut_episodes"]:
        text += (
            f"\n{score['cut_episodes']:,} episodes did not end and were cut at "
            f"{config.longest_episode:,} steps. Change that with --longest-episode or "
            "--max-episode-steps."
        )
    return text
