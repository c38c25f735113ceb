"""From the policy's raw samples to legal actions."""

from typing import Any, NamedTuple

import numpy as np

from keras_pg.policy.heads import CategoricalHead, GaussianHead
from keras_pg.policy.numpy_ops import Array, Ops
from keras_pg.policy.spaces import Leaf, Tree, columns, map_leaves

# People write "no bound" as 1e10 or as the dtype's maximum as often as they write infinity.
OPEN_BOUND = 1e9


class Range(NamedTuple):
    """action = clip(centre + radius · sample, low, high)"""

    centre: np.ndarray | None  # None for 0, and for a radius of 1: there is nothing to do
    radius: np.ndarray | None
    low: np.ndarray
    high: np.ndarray
    rounded: bool


def range_of(leaf: Leaf) -> Range:
    """Maps −1..1 onto the bounds. An open range has unit scale, as near 0 as its bound allows."""
    rounded = np.dtype(leaf.dtype).kind != "f"
    largest = 2.0**53 if rounded else float(np.finfo(leaf.dtype).max)
    low, high = (np.clip(b.astype(np.float64), -largest, largest) for b in (leaf.low, leaf.high))
    near, far = np.minimum(abs(low), abs(high)), np.maximum(abs(low), abs(high))
    both_large = (np.sign(low) == np.sign(high)) & (near > far / 1000)  # such as 2 to 4 GHz
    closed = (far < min(OPEN_BOUND, largest)) | both_large
    centre = np.where(closed, low / 2 + high / 2, np.clip(0, low + 1, high - 1))
    radius = np.where(closed, high / 2 - low / 2 + 0.5 * rounded, 1)
    wide = leaf.dtype == "float64" or (rounded and np.maximum(-low, high).max() > 2**24)
    dtype = np.float64 if wide else np.float32
    # One value for all entries is quicker to apply than a row of them.
    parts = [np.array(x[0] if (x == x[0]).all() else x, dtype) for x in (centre, radius, low, high)]
    moves, scales = centre.any(), (radius != 1).any()
    return Range(
        parts[0] if moves else None, parts[1] if scales else None, parts[2], parts[3], rounded
    )


class ActionEncoding:
    """A Gaussian for each real number of the action, and a categorical for each choice."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._places = columns(tree)
        self._ranges = {leaf: range_of(leaf) for leaf in self._places if not leaf.discrete}
        self.gaussians = sum(leaf.size for leaf in self._ranges)
        self.options = np.array([n for x in self._places if x.discrete for n in x.options], int)
        self.categoricals = len(self.options)
        self.heads: list[GaussianHead | CategoricalHead] = []
        if self.gaussians:
            self.heads.append(GaussianHead(self.gaussians))
        if self.categoricals:
            self.heads.append(CategoricalHead(self.options))
        self.width = self.gaussians + self.categoricals
        self.noise_width = sum(head.noise_width for head in self.heads)

    def noise(self, xp: Ops, random: Any, *shape: Any) -> Array:
        """Independent draws, [*shape, noise_width]."""
        return xp.concatenate([head.noise(xp, random, shape) for head in self.heads], -1)

    def as_input(self, xp: Ops, samples: Array) -> Array:
        """Samples as a network reads them, [B, noise_width], with the choices one-hot."""
        parts, start = [], 0
        for head in self.heads:
            parts.append(head.as_input(xp, samples[:, start : start + head.width]))
            start += head.width
        return xp.concatenate(parts, -1)

    def decode(self, xp: Ops, samples: Array) -> Tree:
        """A batch of legal actions, in the space's own structure, shapes and dtypes."""
        if isinstance(self.tree, Leaf):
            return self._decode_leaf(self.tree, samples, xp)
        return map_leaves(
            lambda leaf: self._decode_leaf(leaf, samples[:, self._places[leaf]], xp), self.tree
        )

    def split(self, actions: Tree, count: int) -> Any:
        """One action per environment. Discrete gives integers, and a Box always an array."""
        if isinstance(self.tree, Leaf):
            if self.tree.discrete or self.tree.shape:
                return actions
            return [actions[i, ...] for i in range(count)]
        return [_pick(self.tree, actions, i) for i in range(count)]

    def _decode_leaf(self, leaf: Leaf, samples: Array, xp: Ops) -> Array:
        if leaf.discrete:
            values = xp.asarray(samples, "int64") + leaf.low.astype(np.int64)
        else:
            centre, radius, low, high, rounded = self._ranges[leaf]
            values = xp.asarray(samples, low.dtype)
            values = values if radius is None else values * radius
            values = xp.clip(values if centre is None else values + centre, low, high)
            values = xp.rint(values) if rounded else values
        values = xp.asarray(values, leaf.dtype)
        return values if len(leaf.shape) == 1 else xp.reshape(values, (-1, *leaf.shape))


def _pick(tree: Tree, actions: Tree, index: int) -> Tree:
    if isinstance(tree, dict):
        return {key: _pick(part, actions[key], index) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(_pick(*pair, index) for pair in zip(tree, actions, strict=True))
    return actions[index] if tree.discrete else actions[index, ...]
