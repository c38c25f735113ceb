"""The hand-built layers. Each owns its weights, and `policy/layers.py` has its arithmetic."""

import math

import numpy as np

from keras_pg.backend import Tensor, keras
from keras_pg.policy import tensor_ops
from keras_pg.policy.layers import LayerPlan, convolution, dense


class Dense(keras.layers.Layer):
    def __init__(self, plan: LayerPlan, initializer: keras.Initializer | str) -> None:
        super().__init__(name=plan.name, dtype="float32")
        self.kernel = self.add_weight(plan.kernel, initializer, name="kernel")
        self.bias = self.add_weight(plan.kernel[-1:], "zeros", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        return dense(tensor_ops, self.kernel, self.bias, inputs)  # inputs @ kernel + bias


class Convolution(Dense):
    def __init__(self, plan: LayerPlan, initializer: keras.Initializer | str) -> None:
        super().__init__(plan, initializer)
        self.stride = plan.stride

    def call(self, inputs: Tensor) -> Tensor:
        return convolution(tensor_ops, self.kernel, self.bias, self.stride, inputs)


def build_layer(plan: LayerPlan, input_gain: float, rng: np.random.Generator) -> Dense:
    """Heads start at zero, so the first rollout is on-policy under any normalisation."""
    gains = {"first": math.sqrt(2) * input_gain, "hidden": math.sqrt(2), "gate": 1, "keep": 1}
    initializer: keras.Initializer | str = "zeros"
    if plan.start in gains:
        initializer = keras.initializers.Orthogonal(gains[plan.start], int(rng.integers(2**31 - 1)))
    layer = (Convolution if plan.stride else Dense)(plan, initializer)
    if plan.start == "keep":
        # Units begin by remembering for 1 to 100 steps (Tallec and Ollivier, 2018).
        layer.bias.assign(np.linspace(0, math.log(100), plan.kernel[-1]))
    return layer
