"""What changes over a run: the rates, the std's scale and the noise's correlation."""

import math
from typing import NamedTuple

from keras_pg.settings.config import MIN_STD, Settings

RECOVERY_SHARE = 0.1
REWINDING = 10  # times as fast as it fell, the std rises while a lost reward is searched for


class Dials(NamedTuple):
    """The settings that an update reads as numbers, as they stand at one step."""

    learning_rate: float
    critic_learning_rate: float
    entropy_bonus: float
    gamma: float
    gae_lambda: float
    clip_range: float
    max_kl: float

    def holding_the_policy(self) -> "Dials":
        return self._replace(learning_rate=0.0, max_kl=0.0)


class Schedule(NamedTuple):
    """Runs from `start_steps`, where it stood at the given progress and phase, to `total_steps`."""

    total_steps: float
    start_steps: float = 0.0
    start_progress: float = 0.0
    start_phase: float = 0.0
    waited: float = 0.0  # the progress that went by with no reward found
    searching: bool = True  # the reward has not been found yet, or has been lost
    rewound: float = 0.0  # the progress of the std's decay that searches have undone

    def extended(self, steps: int, total_steps: int) -> "Schedule":
        """The schedule that goes on from here to a new total, with no jump."""
        if total_steps == self.total_steps:
            return self
        start = steps, self.progress(steps), self.phase(steps)
        return Schedule(total_steps, *start, self.waited, self.searching, self.rewound)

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
        limits = config.clip_range, warmth * share * config.max_kl
        return Dials(*rates, bonus, config.gamma, config.gae_lambda, *limits)

    def log_std_offset(self, config: Settings, steps: int) -> float:
        if config.std == "annealed":
            return math.log(config.initial_std + (MIN_STD - config.initial_std) * self.phase(steps))
        decay = 1.0 if config.std == "fixed" else config.std_decay
        lost = self.waited + self.rewound
        progress = (self.progress(steps) - lost) / max(1 - self.waited, 1e-9)
        return math.log(config.initial_std) + progress * math.log(decay)

    def noise_correlation(self, config: Settings, steps: int) -> float:
        faded = 0 if self.searching and self.may_wait(config) else self._faded(config, steps)
        return config.noise_correlation * max(1 - faded, 0)

    def may_wait(self, config: Settings) -> bool:
        return self.waited < config.reward_wait and bool(self.searching or config.noise_correlation)

    def finding_nothing(self, config: Settings, steps: int, more: int, gave_up: bool) -> "Schedule":
        """After a batch of `more` steps with no reward, in which an episode may have run out."""
        searching = self.searching or gave_up
        waits = searching or self._faded(config, steps) < 1
        passed = self.progress(steps + more) - self.progress(steps)
        explored = max(self.progress(steps) - self.waited, 0)
        rewound = min(self.rewound + searching * REWINDING * passed, explored)
        return self._replace(
            waited=self.waited + waits * passed, searching=searching, rewound=rewound
        )

    def _faded(self, config: Settings, steps: int) -> float:
        explored = self.progress(steps) - self.waited
        return max(explored, 0) / config.noise_fade if config.noise_fade else 0.0

    def _leg_share(self, steps: int) -> float:
        return min((steps - self.start_steps) / max(self.total_steps - self.start_steps, 1), 1)
