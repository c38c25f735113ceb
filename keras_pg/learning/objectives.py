"""Objectives and statistics over a batch. `valid` is 1 for real steps and 0 for padding."""

from keras_pg.backend import Tensor, tf
from keras_pg.learning.shapes import require_alike


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    require_alike(1, values=values, valid=valid)
    return tf.math.divide_no_nan(tf.reduce_sum(values * valid), tf.reduce_sum(valid))


def root_mean_square(values: Tensor, valid: Tensor) -> Tensor:
    """In float64, where the squares of very large or very small rewards still fit."""
    squares = tf.square(tf.cast(values, tf.float64))
    return tf.cast(tf.sqrt(masked_mean(squares, tf.cast(valid, tf.float64))), tf.float32)


def centred(values: Tensor, valid: Tensor) -> Tensor:
    return values - masked_mean(values, valid)


def clipped_surrogate(*, log_ratios: Tensor, weights: Tensor, clip_range: Tensor) -> Tensor:
    """min(ρ A, clip(ρ, 1 − ε, 1 + ε) A) with ρ = π / π_old, from Schulman et al., 2017."""
    require_alike(1, log_ratios=log_ratios, weights=weights)
    ratios = probability_ratios(log_ratios)
    clipped = tf.clip_by_value(ratios, 1 - clip_range, 1 + clip_range)
    return tf.minimum(ratios * weights, clipped * weights)


def probability_ratios(log_ratios: Tensor) -> Tensor:
    """Capped, because with a tiny std one step can move a ratio beyond float32."""
    return tf.exp(tf.minimum(log_ratios, 20.0))


def approximate_kl(log_ratios: Tensor, valid: Tensor) -> Tensor:
    """KL(π_old ‖ π) ≈ mean(ρ − 1 − log ρ) over actions from π_old."""
    return masked_mean(probability_ratios(log_ratios) - 1 - tf.minimum(log_ratios, 20.0), valid)


def explained_variance(*, targets: Tensor, predictions: Tensor, valid: Tensor) -> Tensor:
    """1 − Var(target − prediction) / Var(target): 1 is perfect, 0 no better than a constant.

    It stops at −99, because targets that barely vary would send it to −∞.
    """
    require_alike(1, targets=targets, predictions=predictions)
    error = root_mean_square(centred(targets - predictions, valid), valid)
    spread = root_mean_square(centred(targets, valid), valid)
    return 1 - tf.square(tf.minimum(tf.math.divide_no_nan(error, spread), 10.0))
