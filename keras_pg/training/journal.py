"""Averages iterations into a bounded number of rows, for both TensorBoard and metrics.csv."""

from collections import defaultdict

from keras_pg.collection.episodes import Episode, episode_metrics
from keras_pg.runs import metrics as metrics_file
from keras_pg.runs.events import EventLog
from keras_pg.runs.folder import Run
from keras_pg.training.stopwatch import Stopwatch
from keras_pg.training.trainer import Trainer

ROWS_PER_RUN, HISTOGRAMS_PER_RUN = 500, 10


class Journal:
    """A hook."""

    def __init__(self, run: Run, trainer: Trainer, stopwatch: Stopwatch) -> None:
        self.run, self.stopwatch = run, stopwatch
        metrics_file.rewind(run.metrics_file, trainer.steps)
        self.events = EventLog(run.path, trainer.steps, trainer.config.portable())
        self._values: defaultdict[str, list[float]] = defaultdict(list)
        self._episodes: list[Episode] = []
        self._added_step = self._written_step = trainer.steps
        self._seconds = 0.0

    def __call__(self, trainer: Trainer, metrics: dict[str, float]) -> None:
        before, self._added_step = self._added_step, trainer.steps
        for tag, value in metrics.items():
            self._values[tag].append(value)
        self._episodes += trainer.episodes
        self._seconds += self.stopwatch.latest_seconds

        def due(times_per_run: int) -> bool:
            interval = max(trainer.config.steps // times_per_run, 1)
            return trainer.stopping or trainer.steps // interval > before // interval

        if metrics_file.SCORE in metrics or due(ROWS_PER_RUN):
            self.flush()
        if due(HISTOGRAMS_PER_RUN):
            self.events.histograms(trainer.steps, trainer.policy().parameters())

    def flush(self) -> None:
        """Writes a row for the iterations since the last one."""
        if self._added_step > self._written_step:
            row = {tag: sum(values) / len(values) for tag, values in self._values.items()}
            row |= episode_metrics(self._episodes)  # every episode counts the same
            row["speed/steps_per_second"] = (self._added_step - self._written_step) / self._seconds
            self.write(self._added_step, row)
        self._values.clear()
        self._episodes, self._written_step, self._seconds = [], self._added_step, 0.0

    def write(self, step: int, row: dict[str, float]) -> None:
        row.setdefault("speed/seconds", self.stopwatch.clock().seconds)
        metrics_file.append(self.run.metrics_file, step, row)
        self.events.scalars(step, row)
