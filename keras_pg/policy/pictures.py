"""Which parts of an observation are pictures, and the convolutions that suit each."""

import math
from typing import NamedTuple

import numpy as np

from keras_pg.policy.layers import LayerPlan
from keras_pg.policy.numpy_ops import Array, Ops
from keras_pg.policy.spaces import Leaf

SHORTEST_SIDE, LONGEST_ASPECT = 5, 4
MOST_PIECES = 32  # kinds of square on a board
SHORTEST_GREY_SIDE = 32  # two axes of fractions are more often a table
LARGEST_MAP = 12  # the side that the convolutions reduce a picture to, or less


class Picture(NamedTuple):
    name: str  # of its array among the inputs, and of its layers
    shape: tuple[int, ...]
    height_axis: int  # the width follows it, and all other axes are channels
    dtype: str  # as it is stored
    convolutions: tuple[tuple[int, ...], ...]  # filters, side and stride of each
    width: int  # of the features that it ends as

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[self.height_axis : self.height_axis + 2]

    @property
    def channels(self) -> int:
        return math.prod(self.shape) // math.prod(self.sides)

    def channels_last(self, xp: Ops, batch: Array) -> Array:
        planes = math.prod(self.shape[: self.height_axis])
        if planes > 1:
            batch = xp.reshape(batch, (-1, planes, math.prod(self.sides), self.channels // planes))
            batch = xp.transpose(batch, (0, 2, 1, 3))
        return xp.reshape(batch, (-1, *self.sides, self.channels))

    def standardised(self, xp: Ops, batch: Array, shift: Array, scale: Array) -> Array:
        """[B, height, width, channels]. Whole rows at a time, since a pixel is too short a loop."""
        channel = np.arange(self.sides[1] * self.channels) % self.channels
        rows = xp.asarray(xp.reshape(self.channels_last(xp, batch), (-1, len(channel))), "float32")
        rows = (rows - xp.take(shift, channel)) * xp.take(scale, channel)
        return xp.reshape(rows, (-1, *self.sides, self.channels))

    def as_declared(self, xp: Ops, batch: Array) -> Array:
        """Undoes `channels_last`."""
        planes = math.prod(self.shape[: self.height_axis])
        if planes > 1:
            batch = xp.reshape(batch, (-1, math.prod(self.sides), planes, self.channels // planes))
            batch = xp.transpose(batch, (0, 2, 1, 3))
        return xp.reshape(batch, (-1, *self.shape))

    def plan(self) -> list[LayerPlan]:
        layers, sides, channels = [], self.sides, self.channels
        for depth, (filters, side, stride) in enumerate(self.convolutions):
            kernel = side, side, channels, filters
            layers.append(LayerPlan(f"{self.name}_convolution_{depth}", kernel, "hidden", stride))
            sides, channels = _convolved(sides, side, stride), filters
        kernel_in = math.prod(sides) * channels
        return [*layers, LayerPlan(f"{self.name}_features", (kernel_in, self.width), "hidden")]


def picture_of(leaf: Leaf, name: str) -> Picture | None:
    """A picture has two sides of like length, and values that all share one small range."""
    if leaf.discrete or len(leaf.shape) not in (2, 3, 4):
        return None
    low, high = float(leaf.low[0]), float(leaf.high[0])
    if (leaf.low != low).any() or (leaf.high != high).any():
        return None
    axis = min(range(len(leaf.shape) - 1), key=lambda axis: _unlike_sides(leaf.shape, axis))
    short, long = sorted(leaf.shape[axis : axis + 2])
    whole, flat = np.dtype(leaf.dtype).kind != "f", len(leaf.shape) == 2
    shades = (low, high) in ((0, 255), (0, 1), (-1, 1))
    if flat and not (whole and high - low <= MOST_PIECES):
        looks_right = shades and short >= (SHORTEST_SIDE * 2 if whole else SHORTEST_GREY_SIDE)
    else:
        looks_right = (
            shades or high - low <= (255 if whole else 0) or 0 == low < high <= MOST_PIECES
        )
    if not looks_right or short < SHORTEST_SIDE or long > LONGEST_ASPECT * short:
        return None
    dtype = "uint8" if whole and 0 <= low <= high <= 255 else "float32"
    convolutions = _convolutions(leaf.shape[axis : axis + 2])
    return Picture(name, leaf.shape, axis, dtype, convolutions, 256 if short >= 64 else 128)


def _unlike_sides(shape: tuple[int, ...], axis: int) -> tuple[bool, int]:
    height, width = shape[axis : axis + 2]
    return not height == width >= SHORTEST_SIDE, -height * width


def _convolutions(sides: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """Strides shrink a photograph quickly, as in Mnih et al., 2013. A board keeps every square."""
    layers: list[tuple[int, ...]] = []
    while max(sides) > LARGEST_MAP and min(sides) >= 4:
        side, stride = (8, 4) if min(sides) >= 36 and not layers else (4, 2)
        layers.append((32 if layers else 16, side, stride))
        sides = _convolved(sides, side, stride)
    if len(layers) < 2 and min(sides) >= 3:
        layers.append((32, 3, 2) if layers else (16, 3, 1))
    return tuple(layers)


def _convolved(sides: tuple[int, ...], side: int, stride: int) -> tuple[int, ...]:
    return tuple(-(-(length - side) // stride) + 1 for length in sides)
