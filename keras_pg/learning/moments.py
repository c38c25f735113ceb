"""The running mean and variance of returns or weights, in float64."""

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.normaliser import merged_moments
from keras_pg.learning.objectives import masked_mean

OUT_OF_DATE = 3  # times a batch's own spread
SHORT_MEMORY_BATCHES, SHORT_MEMORY_ROWS = 4, 2048


class Moments(keras.layers.Layer):
    """Of all that was seen. While that is far wider than what comes now, it is soon forgotten."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, dtype="float64", trainable=False)
        self.count = self.add_weight((), "zeros", name="count", trainable=False)
        self.mean = self.add_weight((), "zeros", name="mean", trainable=False)
        self.variance = self.add_weight((), "zeros", name="variance", trainable=False)

    def update(self, values: Tensor, valid: Tensor) -> None:
        values, valid = tf.cast(values, tf.float64), tf.cast(valid, tf.float64)
        added, mean = tf.reduce_sum(valid), masked_mean(values, valid)
        variance = masked_mean(tf.square(values - mean), valid)
        stale = self.variance > OUT_OF_DATE**2 * (variance + tf.square(mean - self.mean))
        short = tf.minimum(self.count, tf.maximum(SHORT_MEMORY_BATCHES * added, SHORT_MEMORY_ROWS))
        count = tf.where(stale, short, self.count) + added
        share = tf.math.divide_no_nan(added, count)
        mean, variance = merged_moments(self.mean, self.variance, mean, variance, share)
        self.mean.assign(mean)
        self.variance.assign(variance)
        self.count.assign(count)
