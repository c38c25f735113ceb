"""Each layer's arithmetic, on NumPy arrays or on tensors as `xp` says."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from keras_pg.policy.numpy_ops import Array, Ops

Layer = Callable[[Array], Array]  # one of the functions below, with its weights
GATES = "keep", "read", "candidate"
ZERO, LEAST_SQUARE = (np.array(x, np.float32) for x in (0, 0.01))  # NumPy is slower on floats


class LayerPlan(NamedTuple):
    """A layer as data. Its weights are `name/kernel` and `name/bias`."""

    name: str
    kernel: tuple[int, ...]  # [inputs, outputs], after [height, width] in a convolution
    start: Literal["zero", "first", "hidden", "gate", "keep"] = "zero"
    stride: int = 0  # of a convolution


def dense(xp: Ops, kernel: Array, bias: Array, inputs: Array) -> Array:
    """y = x W + b"""
    return xp.dot(inputs, kernel) + bias


def convolution(xp: Ops, kernel: Array, bias: Array, stride: int, pictures: Array) -> Array:
    """The same on each patch of [B, height, width, channels], padded so that no edge is lost."""
    missing = [(kernel.shape[0] - side) % stride for side in pictures.shape[1:3]]
    if any(missing):
        pictures = xp.pad_end(pictures, *missing)
    return xp.convolve(pictures, kernel, stride) + bias


def gru(xp: Ops, shown: Sequence[Array], recalled: Sequence[Array], state: Array) -> Array:
    """h′ = z h + (1 − z) tanh(xₙ + r hₙ), with z = σ(x_z + h_z) and r = σ(xᵣ + hᵣ).

    `shown` and `recalled` are dense layers' outputs for each of `GATES`, on the input and on the
    state (Cho et al., 2014).
    """
    keep, read = xp.sigmoid(shown[0] + recalled[0]), xp.sigmoid(shown[1] + recalled[1])
    candidate = xp.tanh(shown[2] + read * recalled[2])
    return candidate + keep * (state - candidate)


def rms_norm(xp: Ops, values: Array) -> Array:
    """x / √(mean x² + 0.01) in each row (Zhang and Sennrich, 2019)."""
    return values / xp.sqrt(xp.mean_square(values) + LEAST_SQUARE)


def activate(xp: Ops, activation: str, values: Array) -> Array:
    return xp.tanh(values) if activation == "tanh" else xp.maximum(values, ZERO)


def one_hot(xp: Ops, indices: Array, options: int) -> Array:
    """[B, choices] to [B, choices, options]."""
    levels = xp.asarray(xp.arange(options), "float32")
    return xp.asarray(xp.equal(indices[:, :, None], levels), "float32")
