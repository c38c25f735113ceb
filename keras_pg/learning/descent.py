"""Stochastic gradient descent: an optimiser's step, and a sweep of steps over minibatches."""

import math
from collections.abc import Callable, Sequence

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.batch import Batch
from keras_pg.learning.loops import for_each
from keras_pg.settings.config import Config


class Descent:
    """An optimiser with the variables that it moves.

    It sees them as one vector, because XLA compiles and launches a few kernels for each variable.
    """

    def __init__(self, name: str, variables: Sequence[keras.Variable], config: Config) -> None:
        self.variables, self.max_norm = variables, config.max_gradient_norm
        self.sizes = [math.prod(variable.shape) for variable in variables]
        self.move = keras.Variable("zeros", (sum(self.sizes),), "float32", name="move")
        kind = keras.optimizers.Adam if config.optimizer == "adam" else keras.optimizers.SGD
        self.optimizer = kind(name=f"{name}_optimizer")
        self.optimizer.build([self.move])

    def apply(self, gradients: list[Tensor]) -> None:
        gradient = tf.concat([tf.reshape(part, [-1]) for part in gradients], axis=0)
        if self.max_norm:
            gradient *= self.max_norm / tf.maximum(tf.norm(gradient), self.max_norm)
        self.move.assign(tf.zeros_like(gradient))
        self.optimizer.apply([gradient], [self.move])
        for variable, move in zip(self.variables, tf.split(self.move, self.sizes), strict=True):
            variable.assign_add(tf.reshape(move, variable.shape))


def sweep(
    step: Callable[[Batch], Tensor], batch: Batch, orders: Tensor, minibatches: int
) -> Tensor:
    """Takes a step per minibatch of each shuffled order [epochs, windows]; gives the mean loss."""
    epochs, windows = orders.shape
    minibatches = min(minibatches, windows)
    if minibatches == 1:
        return tf.reduce_mean(for_each(lambda _: step(batch), orders), axis=0)
    used = orders[:, : windows - windows % minibatches]
    shuffles = tf.reshape(used, (epochs, minibatches, -1))

    def epoch(shuffle: Tensor) -> Tensor:
        if any(part.shape.rank > 2 for part in batch.features.values()):  # too large to copy
            return for_each(lambda starts: step(batch.windows(starts)), shuffle)
        # Its rows are gathered at once, before the steps push the batch out of the cache.
        return for_each(step, batch.windows(shuffle))

    losses = for_each(epoch, shuffles)
    return tf.reduce_mean(losses, axis=(0, 1))
