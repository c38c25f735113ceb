"""A Gymnasium space as a tree with two kinds of leaf, which JSON can hold."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_pg.errors import UsageError

Tree = Any  # a leaf, or a dict or tuple of trees
Path = tuple[str | int, ...]


class BadObservation(ValueError):
    """An observation, or a mask, that does not fit its space."""


@dataclass(frozen=True, eq=False)
class Leaf:
    """Real numbers between bounds (a Box), or choices from `low` to `high` inclusive."""

    discrete: bool
    shape: tuple[int, ...]
    dtype: str
    low: np.ndarray  # flat
    high: np.ndarray

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> float:
        """Of its first entry."""
        return float(self.high[0]) - float(self.low[0]) or 1.0

    @property
    def options(self) -> np.ndarray:
        return self.high.astype(np.int64) - self.low.astype(np.int64) + 1


def _leaf(space: Any, discrete: bool, low: Any, high: Any) -> Leaf:
    low, high = (np.broadcast_to(bound, space.shape).astype(space.dtype) for bound in (low, high))
    return Leaf(discrete, tuple(map(int, space.shape)), space.dtype.name, low.ravel(), high.ravel())


def describe(space: Any, role: str) -> Tree:
    # Imported here so that running an exported policy needs NumPy alone.
    from gymnasium import spaces

    match space:
        case spaces.Box() if space.low.size:
            return _leaf(space, False, space.low, space.high)
        case spaces.Discrete():
            return _leaf(space, True, space.start, space.start + (space.n - 1))
        case spaces.MultiDiscrete():
            return _leaf(space, True, space.start, space.start + (space.nvec - 1))
        case spaces.MultiBinary():
            return _leaf(space, True, 0, 1)
        case spaces.Tuple() if len(space):
            return tuple(describe(part, role) for part in space)
        case spaces.Dict() if len(space) and all(isinstance(key, str) for key in space.spaces):
            return {key: describe(space[key], role) for key in sorted(space.spaces)}
    raise UsageError(
        f"The {role} space holds a {type(space).__name__.lower()} space that is not supported: "
        f"{space!r}. "
        "Expected Gymnasium's Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or "
        "string-keyed Dict of those, none of them empty. Convert it with --wrapper module:Name."
    )


def leaves(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, dict | tuple):
        for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(part, (*path, key))
    else:
        yield path, tree


def part_at(tree: Any, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    if isinstance(tree, dict):
        return {key: map_leaves(function, part) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, part) for part in tree)
    return function(tree)


def columns(tree: Tree) -> dict[Leaf, slice]:
    """Each leaf's place in a flat row: all real numbers first, then all choices."""
    places, start = {}, 0
    for leaf in sorted((leaf for _, leaf in leaves(tree)), key=lambda leaf: leaf.discrete):
        places[leaf] = slice(start, start + leaf.size)
        start += leaf.size
    return places


def name_of(path: Path) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


def to_json(tree: Tree) -> Any:
    if isinstance(tree, dict):
        return {"dict": {key: to_json(part) for key, part in tree.items()}}
    if isinstance(tree, tuple):
        return {"tuple": [to_json(part) for part in tree]}
    ends = {"low": tree.low, "high": tree.high}
    bounds = {name: (b[:1] if (b == b[0]).all() else b).tolist() for name, b in ends.items()}
    return {"discrete": tree.discrete, "shape": list(tree.shape), "dtype": tree.dtype, **bounds}


def from_json(data: Any) -> Tree:
    if "dict" in data:
        return {key: from_json(part) for key, part in data["dict"].items()}
    if "tuple" in data:
        return tuple(from_json(part) for part in data["tuple"])
    size = math.prod(data["shape"])
    low, high = (np.broadcast_to(np.array(data[b], data["dtype"]), size) for b in ("low", "high"))
    return Leaf(data["discrete"], tuple(data["shape"]), data["dtype"], low, high)


def mismatch(expected: Tree, found: Tree, *, bounds: bool) -> str | None:
    """How `found` differs, if it does. A Box's bounds and dtype count only with `bounds`."""

    def summary(leaf: Leaf) -> tuple[Any, ...]:
        limits = leaf.dtype, leaf.low.tolist(), leaf.high.tolist()
        kind = "choices" if leaf.discrete else "Box"
        return (kind, leaf.shape, *limits) if bounds or leaf.discrete else (kind, leaf.shape)

    ours, theirs = (
        [(*path, *summary(leaf)) for path, leaf in leaves(tree)] for tree in (expected, found)
    )
    return None if ours == theirs else f"expected {ours!s:.300}, found {theirs!s:.300}"
