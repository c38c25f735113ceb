"""Log-probability and entropy of the policy's distribution. Each returns [B]."""

import math

from keras_pg.backend import Tensor, tf
from keras_pg.policy.distributions import Distribution

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


def gaussian_log_density(values: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """log N(a; μ, σ) = −½ ((a − μ) / σ)² − log σ − log √(2π), summed over dimensions."""
    deviations = (values - mean) * tf.exp(-log_std)
    return tf.reduce_sum(-0.5 * tf.square(deviations) - log_std - LOG_SQRT_2PI, axis=-1)


def categorical_log_probability(indices: Tensor, logits: Tensor) -> Tensor:
    """log softmax(logits)[a], summed over the categoricals."""
    chosen = tf.one_hot(tf.cast(indices, tf.int32), logits.shape[-1])
    return tf.reduce_sum(chosen * tf.nn.log_softmax(logits), axis=(-2, -1))


def log_probability(distribution: Distribution, samples: Tensor) -> Tensor:
    """log π(a|s) of the raw sample, before any clipping or rescaling."""
    mean, log_std, logits = distribution
    gaussians = 0 if mean is None else mean.shape[-1]
    terms = []
    if mean is not None:
        terms.append(gaussian_log_density(samples[:, :gaussians], mean, log_std))
    if logits is not None:
        terms.append(categorical_log_probability(samples[:, gaussians:], logits))
    return tf.add_n(terms)


def entropy(distribution: Distribution) -> Tensor:
    """Σ (log σ + log √(2πe)) over the Gaussians, and −Σ p log p over the categoricals."""
    mean, log_std, logits = distribution
    terms = []
    if mean is not None:
        terms.append(tf.reduce_sum(tf.zeros_like(mean) + log_std + LOG_SQRT_2PI + 0.5, axis=-1))
    if logits is not None:
        log_p = tf.nn.log_softmax(logits)
        terms.append(-tf.reduce_sum(tf.exp(log_p) * log_p, axis=(-2, -1)))
    return tf.add_n(terms)
