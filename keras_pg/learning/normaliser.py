"""Running statistics, kept in float64 and applied in float32."""

import numpy as np

from keras_pg.backend import Tensor, keras, tf

FLOAT32_RESOLUTION = float(np.finfo(np.float32).eps)


class Moments(keras.layers.Layer):
    """The mean and variance of everything seen so far."""

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        super().__init__(name=name, dtype="float64", trainable=False)
        self.count = self.add_weight((), "zeros", name="count", trainable=False)
        self.mean = self.add_weight(shape, "zeros", name="mean", trainable=False)
        self.variance = self.add_weight(shape, "zeros", name="variance", trainable=False)

    def update(self, values: Tensor, valid: Tensor) -> None:
        """Merges a batch [B, *shape] in, by Chan's form of Welford's method."""
        values = tf.transpose(tf.cast(values, tf.float64))
        valid = tf.cast(valid, tf.float64)
        added = tf.reduce_sum(valid)
        mean = tf.reduce_sum(values * valid, axis=-1) / added
        variance = tf.reduce_sum(tf.square(values - mean[..., None]) * valid, axis=-1) / added
        share, gap = added / (self.count + added), mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * gap * gap) + share * variance)
        self.mean.assign_add(share * gap)
        self.count.assign_add(added)


class Normaliser(keras.layers.Layer):
    """Holds `shift` and `scale` such that (x − shift) · scale has mean 0 and variance 1."""

    def __init__(self, size: int) -> None:
        super().__init__(name="normaliser", dtype="float32")
        self.moments = Moments("observation_moments", (size,))
        self.shift = self.add_weight((size,), "zeros", name="shift", trainable=False)
        self.scale = self.add_weight((size,), "zeros", name="scale", trainable=False)

    def update(self, values: Tensor, valid: Tensor) -> None:
        self.moments.update(values, valid)
        std, size = tf.sqrt(self.moments.variance), tf.abs(self.moments.mean)
        # The floor follows the data: a fixed ε would flatten signals in very small units.
        scale = 1 / tf.maximum(std, tf.maximum(FLOAT32_RESOLUTION * size, 1e-37))
        # Nothing has been learned about an input that never varied, so it is ignored.
        scale *= tf.cast(std > 1e-12 * size, tf.float64)
        self.shift.assign(tf.cast(self.moments.mean, tf.float32))
        self.scale.assign(tf.cast(scale, tf.float32))
