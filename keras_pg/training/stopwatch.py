"""A run's wall time and speed, over all commands that worked on it."""

import time

from keras_pg.runs.checkpoints import Clock


class Stopwatch:
    def __init__(self, earlier: Clock, started_at: float) -> None:
        self._totals, self._started_at = earlier, started_at
        self.latest_seconds = self.speed = 0.0
        if earlier.timed_seconds:
            self.speed = earlier.timed_steps / earlier.timed_seconds

    def lap(self, steps: int, seconds: float) -> None:
        compiled, self.latest_seconds = self.latest_seconds > 0, seconds
        if compiled:  # the first iteration is mostly compiling
            earlier, timed_steps, timed_seconds = self._totals
            self._totals = Clock(earlier, timed_steps + steps, timed_seconds + seconds)
        _, timed_steps, timed_seconds = self._totals
        self.speed = timed_steps / timed_seconds if timed_seconds else steps / seconds

    def clock(self) -> Clock:
        return self._totals._replace(
            seconds=self._totals.seconds + time.monotonic() - self._started_at
        )
