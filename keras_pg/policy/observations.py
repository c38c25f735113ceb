"""From an observation to a flat float32 row, and from rows to a network's input."""

from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from keras_pg.policy.distributions import Array, clip
from keras_pg.policy.spaces import Leaf, Path, Tree, columns, leaves, part_at

FEATURE_LIMITS = np.array(-10, np.float32), np.array(10, np.float32)


class BadObservation(ValueError):
    """An observation that does not fit its space."""


def name_of(path: Path) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


class ObservationEncoding:
    """A row holds the real numbers, then each choice counted from 0."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        places = columns(tree)
        self.parts = [(path, leaf, places[leaf]) for path, leaf in leaves(tree)]
        self.width = sum(leaf.size for leaf in places)
        self.reals = sum(leaf.size for leaf in places if not leaf.discrete)
        self.options = np.array([n for leaf in places if leaf.discrete for n in leaf.options], int)
        self.feature_count = self.reals + int(self.options.sum())
        is_vector = isinstance(tree, Leaf) and tree.shape == (self.reals,)
        self._vector_shape = (self.reals,) if is_vector else None

    @cached_property  # not built until a space that is too large has been refused
    def _one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        """For each one-hot feature, the column that it watches and the value that turns it on."""
        watched = np.repeat(np.arange(self.reals, self.width), self.options)
        return watched, np.concatenate([np.arange(n, dtype=np.float32) for n in self.options])

    def write(self, observation: Any, rows: np.ndarray, index: int) -> None:
        """Copies an observation into its row, so the environment is free to reuse its arrays."""
        is_array = type(observation) is np.ndarray
        if is_array and observation.shape == self._vector_shape and observation.dtype.kind == "f":
            rows[index] = observation  # the usual case, which is worth its shortcut
            return
        row = rows[index]
        for path, leaf, place in self.parts:
            value = self._part(observation, path)
            if value.shape != leaf.shape:
                raise self._wrong_shape(path, leaf, value)
            row[place] = value.ravel() - leaf.low.astype(int) if leaf.discrete else value.ravel()

    def read(self, observations: Any) -> tuple[np.ndarray, bool]:
        """Checked rows for one observation or a batch, and whether it was a batch."""
        values = [self._part(observations, path) for path, _, _ in self.parts]
        batch = values[0].shape[:1] if values[0].ndim > len(self.parts[0][1].shape) else ()
        for (path, leaf, _), value in zip(self.parts, values, strict=True):
            if value.shape != batch + leaf.shape:
                raise self._wrong_shape(path, leaf, value)
        rows = self.join(values, np)
        self.check(rows)
        return rows, bool(batch)

    def join(self, values: Sequence[Array], xp: ModuleType) -> Array:
        """Rows from a batch of values for each of `parts`."""
        flat = {}
        for (_, leaf, place), value in zip(self.parts, values, strict=True):
            part = xp.reshape(value, (-1, leaf.size))
            if leaf.discrete:
                part = part - leaf.low.astype(np.int64)
            flat[place.start] = xp.asarray(part, "float32")
        return xp.concatenate([flat[start] for start in sorted(flat)], 1)

    def legal(self, rows: np.ndarray) -> np.ndarray:
        """Which entries are finite and, for choices, in range. A Box may leave its bounds."""
        legal = np.isfinite(rows)
        if self.options.size:
            chosen = rows[..., self.reals :]
            legal[..., self.reals :] = (
                (chosen >= 0) & (chosen < self.options) & (chosen == np.rint(chosen))
            )
        return legal

    def check(self, rows: np.ndarray) -> None:
        legal = self.legal(rows)
        if np.count_nonzero(legal) == legal.size:  # several times faster than `all`
            return
        row, column = np.argwhere(~legal)[0]
        path, leaf, place = next(p for p in self.parts if p[2].start <= column < p[2].stop)
        entry, value = column - place.start, float(rows[row, column])
        where = name_of(path) + (f" entry {entry}" if leaf.shape else "")
        if leaf.discrete:
            low, high = int(leaf.low[entry]), int(leaf.high[entry])
            raise BadObservation(
                f"{where} is {value + low:g}, but its space holds the integers {low} to {high}"
            )
        raise BadObservation(f"{where} is {value}, but must be a finite float32 number")

    def features(self, rows: Array, shift: Array, scale: Array, xp: ModuleType) -> Array:
        """Standardised and clipped real numbers (raw if `scale` is None), then one-hot choices."""
        parts = []
        if self.reals:
            reals = rows[:, : self.reals] if self.options.size else rows
            if scale is not None:
                reals = clip((reals - shift) * scale, *FEATURE_LIMITS, xp)
            parts.append(reals)
        if self.options.size:
            watched, levels = self._one_hot
            chosen = xp.equal(xp.take(rows, watched, axis=1), levels)
            parts.append(xp.asarray(chosen, "float32"))
        return parts[0] if len(parts) == 1 else xp.concatenate(parts, -1)

    @staticmethod
    def _part(observation: Any, path: Path) -> np.ndarray:
        try:
            part = part_at(observation, path) if path else observation
        except (KeyError, IndexError, TypeError):
            raise BadObservation(f"{name_of(path)} is missing from {observation!r:.200}") from None
        try:
            value = np.asarray(part)
            if value.dtype.kind in "fiub":
                return value
        except ValueError:
            pass
        raise BadObservation(f"{name_of(path)} is {part!r:.200}, but must be an array of numbers")

    @staticmethod
    def _wrong_shape(path: Path, leaf: Leaf, value: np.ndarray) -> BadObservation:
        return BadObservation(
            f"{name_of(path)} has shape {value.shape}, but its space has shape {leaf.shape}: "
            f"{value!r:.200}"
        )
