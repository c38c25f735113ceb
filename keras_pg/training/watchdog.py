"""Gets a run back from an environment that does not return."""

import threading
import time
from collections.abc import Callable
from typing import Self

from keras_pg.training.interrupts import SECONDS_OF_PATIENCE, Patience
from keras_pg.training.trainer import Trainer

SECONDS_TO_OBEY = 3


class Watchdog:
    """Once time is up or a signal has come, it raises `Abandoned` in the waiting thread.

    Code that never comes back to Python cannot be reached so. Then `rescue` is called from here.
    """

    def __init__(self, trainer: Trainer, signals: Patience, rescue: Callable[[], None]) -> None:
        self.trainer, self.signals, self.rescue = trainer, signals, rescue
        config, self._done = trainer.config, threading.Event()
        # The clock is read after a step of every copy, and a cluster's actors start slowly.
        self.grace = SECONDS_OF_PATIENCE + 3 * config.num_envs * trainer.task.habits.seconds
        self.grace += 60 * bool(config.cluster)

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(0.2):
            if (wait := self.trainer.wait) and self._is_overdue(*wait):
                self.signals.abandon(lambda: self.trainer.wait is wait)
                if not self._done.wait(SECONDS_TO_OBEY) and self.trainer.wait is wait:
                    self.rescue()
                    return

    def _is_overdue(self, since: float, until: float) -> bool:
        asked_to_stop = max(self.signals.first_at, since) + SECONDS_OF_PATIENCE
        return time.monotonic() > min(max(since, until) + self.grace, asked_to_stop)
