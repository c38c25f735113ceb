"""The primitives that layers and heads are written in, for NumPy. `tensor_ops` has the same."""

from typing import Any

import numpy as np
from numpy import (
    arange,
    asarray,
    concatenate,
    equal,
    exp,
    log,
    maximum,
    minimum,
    rint,
    sqrt,
    take,
    tanh,
    where,
)

__all__ = [
    "arange",
    "asarray",
    "concatenate",
    "equal",
    "exp",
    "log",
    "maximum",
    "minimum",
    "rint",
    "sqrt",
    "take",
    "tanh",
    "where",
]

Array = Any  # a NumPy array or a tensor
Ops = Any  # this module or `tensor_ops`, passed as `xp`

# As methods, these skip the microsecond that NumPy's functions spend on dispatch.
argmax, reshape, transpose = np.ndarray.argmax, np.ndarray.reshape, np.ndarray.transpose
dot, total = np.ndarray.dot, np.ndarray.sum


def clip(values: Array, low: Array, high: Array) -> Array:
    return minimum(maximum(values, low), high)


confine = clip


def mean_square(rows: Array) -> Array:
    return np.vecdot(rows, rows)[:, None] / rows.shape[1]


def sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * tanh(0.5 * values)


def log_softmax(logits: Array) -> Array:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


def pad_end(pictures: Array, rows: int, columns: int) -> Array:
    count, height, width, channels = pictures.shape
    padded = np.zeros((count, height + rows, width + columns, channels), pictures.dtype)
    padded[:, :height, :width] = pictures
    return padded


def convolve(pictures: Array, kernel: Array, stride: int) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(pictures, kernel.shape[:2], axis=(1, 2))
    patches = windows[:, ::stride, ::stride].transpose(0, 1, 2, 4, 5, 3)
    kernel = kernel.reshape(-1, kernel.shape[-1])
    return dot(patches.reshape(-1, len(kernel)), kernel).reshape(*patches.shape[:3], -1)
