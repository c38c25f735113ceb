"""What changes over a run: the rates, the std's scale and the noise's correlation."""

import math
from typing import NamedTuple

from keras_pg.settings.config import MIN_STD, Settings

RECOVERY_SHARE = 0.1


class Dials(NamedTuple):
    """The settings that an update reads as numbers, as they stand at one step."""

    learning_rate: float
    critic_learning_rate: float
    entropy_bonus: float
    gamma: float
    gae_lambda: float
    clip_range: float


class Schedule(NamedTuple):
    """Runs from `start_steps`, where it stood at the given progress and phase, to `total_steps`."""

    total_steps: float
    start_steps: float = 0.0
    start_progress: float = 0.0
    start_phase: float = 0.0

    def extended(self, steps: int, total_steps: int) -> "Schedule":
        """The schedule that goes on from here to a new total, with no jump."""
        if total_steps == self.total_steps:
            return self
        return Schedule(total_steps, steps, self.progress(steps), self.phase(steps))

    def progress(self, steps: int) -> float:
        """From 0 to 1. It never runs backwards, so exploration does not start over."""
        return self.start_progress + (1 - self.start_progress) * self._leg_share(steps)

    def phase(self, steps: int) -> float:
        """Progress for what ends near 0 and would end learning: an extension eases it back."""
        planned = min(steps / self.total_steps, 1)
        if self.start_steps == 0:
            return planned
        recovered = min(self._leg_share(steps) / RECOVERY_SHARE, 1)
        return self.start_phase + (planned - self.start_phase) * recovered

    def dials(self, config: Settings, steps: int) -> Dials:
        phase = self.phase(steps)
        latest = 0.99 if self.start_steps else 1.0  # an extension never starts at a rate of 0
        share = 1 - config.learning_rate_decay * min(phase, latest)
        bonus = config.entropy_bonus + (config.final_entropy_bonus - config.entropy_bonus) * phase
        warmth = min(self.progress(steps) / config.warm_up, 1) if config.warm_up else 1
        rates = warmth * share * config.learning_rate, share * config.critic_learning_rate
        return Dials(*rates, bonus, config.gamma, config.gae_lambda, config.clip_range)

    def log_std_offset(self, config: Settings, steps: int) -> float:
        if config.std == "annealed":
            return math.log(config.initial_std + (MIN_STD - config.initial_std) * self.phase(steps))
        decay = 1.0 if config.std == "fixed" else config.std_decay
        return math.log(config.initial_std) + self.progress(steps) * math.log(decay)

    def noise_correlation(self, config: Settings, steps: int) -> float:
        faded = self.progress(steps) / config.noise_fade if config.noise_fade else 0.0
        return config.noise_correlation * max(1 - faded, 0)

    def _leg_share(self, steps: int) -> float:
        return min((steps - self.start_steps) / max(self.total_steps - self.start_steps, 1), 1)
