"""Averages iterations into a bounded number of rows, for both TensorBoard and metrics.csv."""

from collections import defaultdict
from collections.abc import Mapping

from keras_pg.collection.environments.copies import Episode
from keras_pg.runs import metrics
from keras_pg.runs.events import EventLog
from keras_pg.runs.folder import Run
from keras_pg.settings.config import Config
from keras_pg.training.trainer import episode_metrics

ROWS_PER_RUN = 500


class Journal:
    def __init__(self, run: Run, config: Config, step: int) -> None:
        self.run = run
        self.interval = max(config.steps // ROWS_PER_RUN, 1)
        metrics.rewind(run.metrics_file, step)
        self.events = EventLog(run.path, step, config.portable())
        self._values: defaultdict[str, list[float]] = defaultdict(list)
        self._episodes: list[Episode] = []
        self._written_step, self._seconds = step, 0.0

    def add(self, values: Mapping[str, float], episodes: list[Episode], seconds: float) -> None:
        for tag, value in values.items():
            self._values[tag].append(value)
        self._episodes += episodes
        self._seconds += seconds

    def write(self, step: int, extra: Mapping[str, float]) -> None:
        """Writes a row for the iterations added since the last one."""
        row = {tag: sum(values) / len(values) for tag, values in self._values.items()}
        row |= episode_metrics(self._episodes)  # every episode counts the same
        row["speed/steps_per_second"] = (step - self._written_step) / self._seconds
        row |= extra
        metrics.append(self.run.metrics_file, step, row)
        self.events.scalars(step, row)
        self._values.clear()
        self._episodes, self._written_step, self._seconds = [], step, 0.0
