"""What changes over a run: the learning rate, the std's scale and the noise's correlation."""

import math
from typing import NamedTuple

from keras_pg.config import MIN_STD, Config

RECOVERY_SHARE = 0.1


class Schedule(NamedTuple):
    """Runs from `start_steps`, where it had the given progress and rate, to `total_steps`."""

    total_steps: float
    start_steps: float = 0.0
    start_progress: float = 0.0
    start_rate: float = 1.0

    def extended(self, config: Config, steps: int) -> "Schedule":
        """The schedule that goes on from here to a new total, with no jump."""
        if config.steps == self.total_steps:
            return self
        return Schedule(config.steps, steps, self.progress(steps), self.rate(config, steps))

    def progress(self, steps: int) -> float:
        """From 0 to 1. It never runs backwards, so exploration does not start over."""
        return self.start_progress + (1 - self.start_progress) * self._leg_share(steps)

    def rate(self, config: Config, steps: int) -> float:
        """The share of the initial learning rate to use."""
        planned = 1 - config.learning_rate_decay * min(steps / self.total_steps, 1)
        if self.start_steps == 0:
            return planned
        # A finished run's rate is near 0, so an extension climbs back to the longer plan.
        recovered = min(self._leg_share(steps) / RECOVERY_SHARE, 1)
        return max(self.start_rate + (planned - self.start_rate) * recovered, planned / 100)

    def log_std_offset(self, config: Config, steps: int) -> float:
        progress = self.progress(steps)
        if config.std == "annealed":
            return math.log(config.initial_std + (MIN_STD - config.initial_std) * progress)
        decay = 1.0 if config.std == "fixed" else config.std_decay
        return math.log(config.initial_std) + progress * math.log(decay)

    def noise_correlation(self, config: Config, steps: int) -> float:
        faded = self.progress(steps) / config.noise_fade if config.noise_fade else 0.0
        return (config.noise_correlation or 0.0) * max(1 - faded, 0)

    def _leg_share(self, steps: int) -> float:
        return min((steps - self.start_steps) / max(self.total_steps - self.start_steps, 1), 1)
