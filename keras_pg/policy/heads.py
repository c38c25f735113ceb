"""The policy's heads, each with its distribution.

A sample is one row: a real number per Gaussian, then the index that each categorical chose.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from keras_pg.policy.layers import LayerPlan, one_hot
from keras_pg.policy.numpy_ops import Array, Ops
from keras_pg.settings.config import MAX_STD, MIN_STD

MIN_LOG_STD, MAX_LOG_STD = (np.array(math.log(std), np.float32) for std in (MIN_STD, MAX_STD))
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
IMPOSSIBLE_LOGIT = np.float32(-1e9)


class Gaussian(NamedTuple):
    mean: Array  # [B, width]
    log_std: Array  # the same, or [width] if the state plays no part

    def sample(self, xp: Ops, noise: Array | None) -> Array:
        """a = μ + σ ε for normal ε. No noise gives the mode."""
        return self.mean if noise is None else self.mean + xp.exp(self.log_std) * noise

    def log_probability(self, xp: Ops, samples: Array) -> Array:
        """Σ −½ ((a − μ) / σ)² − log σ − log √(2π)"""
        deviations = (samples - self.mean) * xp.exp(-self.log_std)
        return xp.total(-0.5 * deviations * deviations - self.log_std - LOG_SQRT_2PI, -1)

    def entropy(self, xp: Ops) -> Array:
        """Σ log σ + log √(2πe)"""
        return xp.total(0 * self.mean + self.log_std + LOG_SQRT_2PI + 0.5, -1)

    def kl(self, xp: Ops, other: "Gaussian") -> Array:
        """Σ log(σ′ / σ) + (σ² + (μ − μ′)²) / 2σ′² − ½"""
        gap, widening = (
            (self.mean - other.mean) * xp.exp(-other.log_std),
            other.log_std - self.log_std,
        )
        return xp.total(widening + 0.5 * (xp.exp(-2 * widening) + gap * gap - 1), -1)


class Categorical(NamedTuple):
    logits: Array  # [B, width, most options]

    def sample(self, xp: Ops, noise: Array | None) -> Array:
        """argmax(logits + g) for Gumbel g. No noise gives the mode."""
        logits = self.logits
        if noise is not None:
            logits = logits + xp.reshape(noise, (-1, *logits.shape[1:]))
        return xp.asarray(xp.argmax(logits, -1), "float32")

    def log_probability(self, xp: Ops, samples: Array) -> Array:
        """Σ log softmax(logits)[a]"""
        chosen = one_hot(xp, samples, self.logits.shape[-1])
        return xp.total(chosen * xp.log_softmax(self.logits), (-2, -1))

    def entropy(self, xp: Ops) -> Array:
        """−Σ p log p"""
        log_p = xp.log_softmax(self.logits)
        return -xp.total(xp.exp(log_p) * log_p, (-2, -1))

    def kl(self, xp: Ops, other: "Categorical") -> Array:
        """Σ p log(p / p′)"""
        log_p = xp.log_softmax(self.logits)
        return xp.total(xp.exp(log_p) * (log_p - xp.log_softmax(other.logits)), (-2, -1))


class Mixed(NamedTuple):
    """An action with both real numbers and choices, which are independent."""

    reals: Gaussian
    choices: Categorical

    def sample(self, xp: Ops, noise: Array | None) -> Array:
        normal, gumbel = (None, None) if noise is None else self._split(noise)
        return xp.concatenate([self.reals.sample(xp, normal), self.choices.sample(xp, gumbel)], -1)

    def log_probability(self, xp: Ops, samples: Array) -> Array:
        reals, choices = self._split(samples)
        return self.reals.log_probability(xp, reals) + self.choices.log_probability(xp, choices)

    def entropy(self, xp: Ops) -> Array:
        return self.reals.entropy(xp) + self.choices.entropy(xp)

    def kl(self, xp: Ops, other: "Mixed") -> Array:
        return self.reals.kl(xp, other.reals) + self.choices.kl(xp, other.choices)

    def _split(self, columns: Array) -> tuple[Array, Array]:
        width = self.reals.mean.shape[-1]
        return columns[:, :width], columns[:, width:]


Distribution = Gaussian | Categorical | Mixed


def gaussian_of(distribution: Distribution) -> Gaussian | None:
    part = distribution.reals if isinstance(distribution, Mixed) else distribution
    return part if isinstance(part, Gaussian) else None


class GaussianHead:
    """The mean and the std are separate layers on the one trunk."""

    def __init__(self, width: int) -> None:
        self.width = self.noise_width = width

    def plan(self, inputs: int, std: str) -> list[LayerPlan]:
        names = ("policy_mean", "policy_std") if std == "network" else ("policy_mean",)
        return [LayerPlan(name, (inputs, self.width)) for name in names]

    def __call__(self, xp: Ops, network: Any, hidden: Array, mask: Array | None) -> Gaussian:
        mean = network.layers["policy_mean"](hidden)
        if "policy_std" not in network.layers:
            return Gaussian(mean, network.constant_log_std())
        # At full size, the head's many weights soon collapse the std.
        learned = network.layers["policy_std"](hidden * hidden.shape[-1] ** -0.5)
        return Gaussian(mean, self.log_std(xp, network.weights, learned))

    @staticmethod
    def log_std(xp: Ops, weights: Any, learned: Array) -> Array:
        return xp.confine(learned + weights["policy/log_std_offset"], MIN_LOG_STD, MAX_LOG_STD)

    def noise(self, xp: Ops, random: Any, shape: tuple[Any, ...]) -> Array:
        return random.standard_normal((*shape, self.width), np.float32)

    def as_input(self, xp: Ops, samples: Array) -> Array:
        return samples


class CategoricalHead:
    """A row of logits for each choice. Shorter rows are padded, and a mask forbids more."""

    def __init__(self, options: np.ndarray) -> None:
        self.options, self.width, self.most = options, len(options), int(options.max())
        self.noise_width, self._is_padded = self.width * self.most, options.min() < self.most

    @cached_property  # not built until a space that is too large has been refused
    def _padding(self) -> tuple[np.ndarray, np.ndarray]:
        """Which logits stand for an option, and that option's place in a mask."""
        exists = (np.arange(self.most) < self.options[:, None]).ravel()
        return exists, np.cumsum(exists) - 1

    def plan(self, inputs: int, std: str) -> list[LayerPlan]:
        return [LayerPlan("policy_logits", (inputs, self.noise_width))]

    def __call__(self, xp: Ops, network: Any, hidden: Array, mask: Array | None) -> Categorical:
        logits = network.layers["policy_logits"](hidden)
        if self._is_padded:
            exists, places = self._padding
            logits = xp.where(exists, logits, IMPOSSIBLE_LOGIT)
            mask = None if mask is None else xp.take(mask, places, axis=1)
        if mask is not None:
            logits = xp.where(mask, logits, IMPOSSIBLE_LOGIT)
        return Categorical(xp.reshape(logits, (-1, self.width, self.most)))

    def noise(self, xp: Ops, random: Any, shape: tuple[Any, ...]) -> Array:
        uniform = random.random((*shape, self.noise_width), np.float32)
        return -xp.log(-xp.log(xp.maximum(uniform, np.float32(1e-20))))

    def as_input(self, xp: Ops, samples: Array) -> Array:
        return xp.reshape(one_hot(xp, samples, self.most), (-1, self.noise_width))
