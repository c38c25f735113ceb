"""The policy's distribution and how to draw from it, in NumPy or TensorFlow (`xp`).

A sample is one row: a real number per Gaussian, then the index that each categorical chose.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

from keras_pg.settings.config import MAX_STD, MIN_STD

Array = Any  # a NumPy array or a tensor

MIN_LOG_STD, MAX_LOG_STD = math.log(MIN_STD), math.log(MAX_STD)


class Distribution(NamedTuple):
    """Independent Gaussians and categoricals. A kind that the action lacks is None."""

    mean: Array = None  # [B, gaussians]
    log_std: Array = None  # [B, gaussians], or [gaussians] if the state plays no part
    logits: Array = None  # [B, categoricals, most options]


def clip(values: Array, low: Array, high: Array, xp: ModuleType) -> Array:
    return xp.minimum(xp.maximum(values, low), high)


def activate(values: Array, activation: str, xp: ModuleType) -> Array:
    return xp.tanh(values) if activation == "tanh" else xp.maximum(values, 0.0)


def damped(hidden: Array) -> Array:
    """The std head's input. At full size, its many weights soon collapse the std."""
    return hidden * hidden.shape[-1] ** -0.5


def sample(distribution: Distribution, noise: Array, xp: ModuleType) -> Array:
    """a = μ + σ ε for normal ε, and argmax(logits + g) for Gumbel g. No noise gives the mode."""
    mean, log_std, logits = distribution
    gaussians = 0 if mean is None else mean.shape[-1]
    parts = []
    if mean is not None:
        parts.append(mean if noise is None else mean + xp.exp(log_std) * noise[:, :gaussians])
    if logits is not None:
        if noise is not None:
            logits = logits + xp.reshape(noise[:, gaussians:], (-1, *logits.shape[1:]))
        parts.append(xp.asarray(xp.argmax(logits, -1), "float32"))
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, -1)
