"""Stochastic gradient descent: an optimiser's step, and a sweep of steps over minibatches."""

import math
from collections.abc import Callable, Sequence

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.batch import Batch
from keras_pg.learning.loops import for_each
from keras_pg.learning.soap import Soap
from keras_pg.settings.config import Config

OPTIMIZERS = {"soap": Soap, "adam": keras.optimizers.Adam, "sgd": keras.optimizers.SGD}


class Descent:
    """An optimiser with the variables that it moves.

    It sees them as one vector, because XLA compiles and launches a few kernels for each variable.
    SOAP sees a matrix for each layer.
    """

    def __init__(self, name: str, variables: Sequence[keras.Variable], config: Config) -> None:
        self.variables, self.max_norm = variables, config.max_gradient_norm
        self.optimizer = OPTIMIZERS[config.optimizer](name=f"{name}_optimizer")
        shapes: dict[str, Sequence[int]] = {"move": [sum(_sizes(variables))]}
        if isinstance(self.optimizer, Soap):
            shapes = {f"move_{index}": shape for index, shape in enumerate(_matrices(variables))}
        self.moves = [keras.Variable("zeros", shapes[n], "float32", name=n) for n in shapes]
        self.optimizer.build(self.moves)

    def apply(self, gradients: list[Tensor]) -> None:
        if self.max_norm:
            share = self.max_norm / tf.maximum(tf.linalg.global_norm(gradients), self.max_norm)
            gradients = [share * gradient for gradient in gradients]
        for move in self.moves:
            move.assign(tf.zeros(move.shape))
        self.optimizer.apply(shaped_like(self.moves, as_vector(gradients)), self.moves)
        moves = shaped_like(self.variables, as_vector(self.moves))
        for variable, move in zip(self.variables, moves, strict=True):
            variable.assign_add(move)


def as_vector(parts: Sequence[Tensor]) -> Tensor:
    return tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)


def shaped_like(variables: Sequence[keras.Variable], vector: Tensor) -> list[Tensor]:
    parts = zip(tf.split(vector, _sizes(variables)), variables, strict=True)
    return [tf.reshape(part, variable.shape) for part, variable in parts]


def assign_vector(variables: Sequence[keras.Variable], vector: Tensor) -> None:
    for variable, part in zip(variables, shaped_like(variables, vector), strict=True):
        variable.assign(part)


def _sizes(variables: Sequence[keras.Variable]) -> list[int]:
    return [math.prod(variable.shape) for variable in variables]


def _matrices(variables: Sequence[keras.Variable]) -> list[list[int]]:
    """[inputs, outputs] of each layer. A bias is one more row of the kernel before it."""
    shapes: list[list[int]] = []
    for variable in variables:
        *inputs, outputs = variable.shape or (1,)
        if variable.name == "bias" and not inputs and shapes and shapes[-1][1] == outputs:
            shapes[-1][0] += 1
        else:
            shapes.append([math.prod(inputs), outputs])
    return shapes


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
