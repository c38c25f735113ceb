"""V(s) or Q(s, a), in the environment's own reward units."""

import numpy as np

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.keras_layers import Dense, Trunk
from keras_pg.learning.normaliser import Moments
from keras_pg.learning.objectives import root_mean_square
from keras_pg.settings.config import Config


class Critic(keras.layers.Layer):
    """The layers predict a standardised target, so rewards of any size are learned alike."""

    def __init__(self, name: str, inputs: int, config: Config, rng: np.random.Generator) -> None:
        super().__init__(name=name, dtype="float32")
        self.trunk = Trunk(name, inputs, config.critic_hidden_sizes or (), config, rng)
        # With zero biases too, an average state would reach the head as zeros, and barely learn.
        for layer in self.trunk.stack[-1:]:
            layer.bias.assign(rng.uniform(-0.5, 0.5, layer.bias.shape))
        self.head = Dense(f"{name}_output", self.trunk.width, 1)
        self.moments = Moments(f"{name}_target_moments", ())
        self.shift = self.add_weight((), "zeros", name="shift", trainable=False)
        self.scale = self.add_weight((), "ones", name="scale", trainable=False)
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        return self.head(self.trunk(inputs))[:, 0] * self.scale + self.shift

    def errors(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """Prediction minus target, in standardised units."""
        return self.head(self.trunk(inputs))[:, 0] - (targets - self.shift) / self.scale

    def rescale(self, targets: Tensor, predictions: Tensor, valid: Tensor) -> None:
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
