"""What a run shows in the terminal."""

import html
import importlib
import math
import os
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from keras_pg.errors import command_line
from keras_pg.policy.blueprint import Blueprint
from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import SCORE
from keras_pg.settings.config import Config
from keras_pg.training.launch import Launch
from keras_pg.training.report import closing_lines, number

SECONDS_BETWEEN_LINES = 5


class PlainConsole(Console):
    """Prints names and paths exactly as they are."""

    def __init__(self, *, quiet: bool = False) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet)

    def on_broken_pipe(self) -> None:
        """Ctrl-C also ends a `tee` that reads us, and the run must still be saved."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class NotebookBar:
    """What `Display` uses of rich's `Progress`, which in a notebook would need widgets."""

    disable = False

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {"total": 1, "completed": 0}
        self.handle: Any = None

    def add_task(self, description: str) -> None:
        self.fields["description"] = description

    def start(self) -> None:
        self.handle = importlib.import_module("IPython.display").display(self, display_id=True)

    def update(self, _: None, **fields: Any) -> None:
        self.fields |= fields
        if self.handle:
            self.handle.update(self)

    def stop(self) -> None:
        self.handle = None

    def _repr_html_(self) -> str:
        total, done, text = (self.fields[name] for name in ("total", "completed", "description"))
        return f'<progress max="{total}" value="{done}"></progress> {html.escape(text)}'


class Display:
    """A progress bar on a terminal or in a notebook, and a line every few seconds elsewhere."""

    def __init__(self, *, quiet: bool = False, lines_only: bool = False) -> None:
        self.console = PlainConsole(quiet=quiet)
        self.bar: Any = Progress(
            BarColumn(20),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            disable=quiet or lines_only or not self.console.is_terminal,
            refresh_per_second=4,
            transient=True,
        )
        if self.console.is_jupyter and not (quiet or lines_only):
            self.bar = NotebookBar()
        self._task = self.bar.add_task("starting")
        self._total, self._shown_at, self._spoke_at = 0, 0.0, time.monotonic()
        self._evaluating_since = math.inf
        self._renders = False
        self._returns: dict[str, float] = {}

    def started(self, launch: Launch) -> None:
        config, task = launch.plan.config, launch.plan.task
        where = config.backend + (f", {config.workers} workers" if config.workers else "")
        first = launch.checkpoint.steps if launch.checkpoint else 0
        span = (
            f"from step {first:,} to {config.steps:,}" if first else f"for {config.steps:,} steps"
        )
        network = launch.plan.blueprint.describe(own_network=config.network is not None)
        basis = " and its preset" * launch.plan.preset
        basis += f", starting from {config.start_from}" * bool(launch.plan.origin)
        self.note(
            f"Training {config.algo_name} on {task.source.name} ({where}, seed {config.seed}) "
            f"{span}, with {network}{basis}, logging to {launch.run.short_path}"
        )
        for note in launch.plan.notes:
            self.note(note)
        self._total, self._renders = config.steps, bool(task.render_modes)
        self.bar.update(self._task, total=config.steps, completed=first)
        if not self.bar.disable:
            self.bar.start()

    def note(self, text: str) -> None:
        self.console.print(text)
        self._spoke_at = time.monotonic()

    def advanced(self, steps: int, metrics: dict[str, float], speed: float, last: bool) -> None:
        self._evaluating_since = math.inf
        tags = {"return": "episode/return", "evaluation": SCORE}
        self._returns |= {name: metrics[tag] for name, tag in tags.items() if tag in metrics}
        if not (self._shown_at or last):  # the first iteration's speed is mostly compiling
            self._shown_at = time.monotonic()
            return
        wait = SECONDS_BETWEEN_LINES if self.bar.disable else 0.2
        if time.monotonic() - self._shown_at < wait and not last:
            return
        self._shown_at = time.monotonic()
        minutes, seconds = divmod(round(max(self._total - steps, 0) / (speed or 1)), 60)
        returns = "".join(f"{name} {number(value)}  " for name, value in self._returns.items())
        status = f"{returns}{speed:,.0f} steps/s  {minutes}:{seconds:02d} left"
        self.bar.update(self._task, completed=steps, description=status)
        if self.bar.disable:
            self.note(f"step {steps:,}  {status}")

    def evaluating(self, done: int, count: int) -> None:
        status = f"evaluating: {done:,} of {count:,} episodes"
        self._evaluating_since = min(self._evaluating_since, time.monotonic())
        if time.monotonic() - self._evaluating_since < 1:
            return
        if time.monotonic() - self._shown_at > 0.2:
            self._shown_at = time.monotonic()
            self.bar.update(self._task, description=status)
        if self.bar.disable and time.monotonic() - self._spoke_at > SECONDS_BETWEEN_LINES + 1:
            self.note(status)

    def finished(
        self, run: Run, config: Config, summary: dict[str, Any], blueprint: Blueprint
    ) -> None:
        self.close()
        for line in closing_lines(run, config, summary, blueprint):
            self.note(line)
        self.note(f"Curves:  {command_line('tensorboard', '--logdir', run.short_path)}")
        if self._renders:
            self.note(f"Watch:   {run.command('play')}")
        self.note(f"Load:    policy = tf.saved_model.load({str(run.short_path / 'saved_model')!r})")
        if "[" in str(run.short_path):
            self.note("TensorFlow cannot load from a path with brackets: move the folder first.")

    def close(self) -> None:
        if not self.bar.disable:
            self.bar.stop()
