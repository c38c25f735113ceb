"""A dense layer, and a stack of them."""

import math
from collections.abc import Sequence

import numpy as np

from keras_pg.backend import Tensor, keras, tf
from keras_pg.policy import tensor_ops
from keras_pg.policy.distributions import activate
from keras_pg.settings.config import Config


class Dense(keras.layers.Layer):
    """y = x W + b. W starts at zero unless an initializer is given."""

    def __init__(
        self, name: str, inputs: int, outputs: int, initializer: keras.Initializer | str = "zeros"
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.kernel = self.add_weight((inputs, outputs), initializer, name="kernel")
        self.bias = self.add_weight((outputs,), "zeros", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        return tf.matmul(inputs, self.kernel) + self.bias


class Trunk(keras.layers.Layer):
    """The hidden layers. With no sizes, it passes its input through."""

    def __init__(
        self, name: str, inputs: int, sizes: Sequence[int], config: Config, rng: np.random.Generator
    ) -> None:
        super().__init__(name=f"{name}_trunk", dtype="float32")
        self.activation, self.width, self.stack = config.activation, inputs, []
        for depth, size in enumerate(sizes):
            gain = math.sqrt(2) * (config.input_gain if depth == 0 else 1)
            initializer = keras.initializers.Orthogonal(gain, seed=int(rng.integers(2**31 - 1)))
            self.stack.append(Dense(f"{name}_hidden_{depth}", self.width, size, initializer))
            self.width = size

    def call(self, hidden: Tensor) -> Tensor:
        for layer in self.stack:
            hidden = activate(layer(hidden), self.activation, tensor_ops)
        return hidden
