"""From the policy's raw samples to legal actions."""

from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_pg.policy.distributions import Array, clip
from keras_pg.policy.noise import white_noise
from keras_pg.policy.spaces import Leaf, Tree, columns, map_leaves

# People write "no bound" as 1e10 or as the dtype's maximum as often as they write infinity.
OPEN_BOUND = 1e9
IMPOSSIBLE_LOGIT = -1e9


class Range(NamedTuple):
    """action = clip(centre + radius · sample, low, high)"""

    centre: np.ndarray
    radius: np.ndarray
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
    return Range(
        centre.astype(dtype), radius.astype(dtype), low.astype(dtype), high.astype(dtype), rounded
    )


class ActionEncoding:
    """A Gaussian for each real number of the action, and a categorical for each choice."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._places = columns(tree)
        self._ranges = {leaf: range_of(leaf) for leaf in self._places if not leaf.discrete}
        self.gaussians = sum(leaf.size for leaf in self._ranges)
        options = np.array([n for leaf in self._places if leaf.discrete for n in leaf.options], int)
        self.categoricals = len(options)
        self.most_options = int(options.max(initial=0))
        self.gumbels = self.categoricals * self.most_options
        self.width = self.gaussians + self.categoricals
        self._options = options

    @cached_property  # not built until a space that is too large has been refused
    def _logit_mask(self) -> np.ndarray:
        exists = np.arange(self.most_options) < self._options[:, None]
        return np.where(exists, 0, IMPOSSIBLE_LOGIT).astype(np.float32)

    def noise(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        return white_noise(rng, shape, self.gaussians, self.gumbels)

    def logits(self, outputs: Array, xp: ModuleType) -> Array:
        """A head's outputs as one row per categorical, with the shorter rows padded."""
        return xp.reshape(outputs, (-1, *self._logit_mask.shape)) + self._logit_mask

    def decode(self, samples: Array, xp: ModuleType) -> Tree:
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

    def _decode_leaf(self, leaf: Leaf, samples: Array, xp: ModuleType) -> Array:
        if leaf.discrete:
            values = xp.asarray(samples, "int64") + leaf.low.astype(np.int64)
        else:
            centre, radius, low, high, rounded = self._ranges[leaf]
            values = clip(xp.asarray(samples, centre.dtype) * radius + centre, low, high, xp)
            values = xp.rint(values) if rounded else values
        values = xp.asarray(values, leaf.dtype)
        return values if len(leaf.shape) == 1 else xp.reshape(values, (-1, *leaf.shape))


def _pick(tree: Tree, actions: Tree, index: int) -> Tree:
    if isinstance(tree, dict):
        return {key: _pick(part, actions[key], index) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(_pick(*pair, index) for pair in zip(tree, actions, strict=True))
    return actions[index] if tree.discrete else actions[index, ...]
