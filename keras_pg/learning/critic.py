"""A critic predicts a standardised target, so that rewards of any size are learned alike."""

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.keras_layers import Dense
from keras_pg.learning.moments import Moments
from keras_pg.learning.objectives import root_mean_square


class TargetScale:
    """value = head's output · scale + shift"""

    def __init__(self, role: str, head: Dense) -> None:
        self.head, self.moments = head, Moments(f"{role}_target_moments")
        self.shift = keras.Variable(0.0, trainable=False, dtype="float32")
        self.scale = keras.Variable(1.0, trainable=False, dtype="float32")

    def standardised(self, targets: Tensor) -> Tensor:
        return (targets - self.shift) / self.scale

    def follow(self, targets: Tensor, predictions: Tensor, valid: Tensor) -> None:
        """Follows the targets' mean and spread while keeping every prediction as it is.

        This is PopArt (van Hasselt et al., 2016). Only the first batch moves the predictions,
        from zero to its mean.
        """
        started = tf.cast(self.moments.count > 0, tf.float32)
        self.moments.update(targets, valid)
        shift = tf.cast(self.moments.mean, tf.float32)
        scale = tf.cast(tf.sqrt(self.moments.variance), tf.float32)
        # Targets that barely vary can still be far away, and steps of their spread would crawl.
        distance = started * root_mean_square(targets - predictions, valid)
        scale = tf.maximum(tf.maximum(scale, distance), 1e-4 * tf.abs(shift))
        scale = tf.where(scale > 0, scale, self.scale)
        self.head.kernel.assign(self.head.kernel * (self.scale / scale))
        self.head.bias.assign(started * (self.head.bias * self.scale + self.shift - shift) / scale)
        self.shift.assign(shift)
        self.scale.assign(scale)
