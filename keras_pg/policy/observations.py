"""From observations to the arrays that are stored, and from those to a network's input."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from keras_pg.policy import masks, numpy_ops, spaces
from keras_pg.policy.masks import Mask
from keras_pg.policy.numpy_ops import Array, Ops
from keras_pg.policy.pictures import Picture
from keras_pg.policy.spaces import BadObservation, Leaf, Path, Tree, leaves, name_of, part_at

# Each has a row per step: "numbers", each picture under its name, and "mask" if there is one.
Inputs = dict[str, Array]

FEATURE_LIMITS = np.array(-10, np.float32), np.array(10, np.float32)


class ObservationEncoding:
    """A row of numbers holds the real ones, then each choice counted from 0, in float32.

    `pictures` is keyed by a part's index. `origin` is taken off the real numbers first, in float64,
    if some are too large for float32 to show how they change.
    """

    def __init__(
        self,
        tree: Tree,
        pictures: Mapping[int, Picture] | None = None,
        mask: Mask | None = None,
        origin: Sequence[float] | None = None,
    ) -> None:
        self.tree, self.pictures, self.mask = tree, dict(pictures or {}), mask
        self.origin = None if origin is None else np.array(origin, np.float64)
        self.parts: list[tuple[Path, Leaf]] = list(leaves(tree))
        self.holds_mask = mask is not None and mask.source == "observation"
        self.takes_mask = mask is not None and not self.holds_mask  # as an argument of its own
        self._mask_parts = [
            i for i, (path, _) in enumerate(self.parts) if self.holds_mask and path[0] == masks.KEY
        ]
        others = {*self.pictures, *self._mask_parts}
        numeric = {i: leaf for i, (_, leaf) in enumerate(self.parts) if i not in others}
        places = spaces.columns(tuple(numeric.values()))
        self.places = dict(sorted(((i, places[x]) for i, x in numeric.items()), key=_start))
        self.width = sum(leaf.size for leaf in places)
        self.reals = sum(leaf.size for leaf in places if not leaf.discrete)
        self.options = np.array([n for leaf in places if leaf.discrete for n in leaf.options], int)
        self.feature_count = self.reals + int(self.options.sum()) + (mask.size if mask else 0)
        is_vector = isinstance(tree, Leaf) and tree.shape == (self.reals,) and origin is None
        self._vector_shape = (self.reals,) if is_vector else None

    def to_json(self) -> dict[str, Any]:
        return {
            "space": spaces.to_json(self.tree),
            "pictures": list(self.pictures.items()),
            "mask": self.mask,
            "origin": None if self.origin is None else self.origin.tolist(),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "ObservationEncoding":
        pictures = {index: Picture(*_tuples(fields)) for index, fields in data["pictures"]}
        mask = Mask(*_tuples(data["mask"])) if data["mask"] else None
        return cls(spaces.from_json(data["space"]), pictures, mask, data["origin"])

    def blank(self, count: int) -> Inputs:
        inputs: Inputs = {"numbers": np.zeros((count, self.width), np.float32)}
        for picture in self.pictures.values():
            inputs[picture.name] = np.zeros((count, *picture.shape), picture.dtype)
        if self.mask:
            inputs["mask"] = np.ones((count, self.mask.size), bool)
        return inputs

    def write(
        self, observation: Any, inputs: Inputs, rows: Any, batch: tuple[int, ...] = ()
    ) -> None:
        """Copies one observation, or a batch, so that an environment may reuse its arrays."""
        if (
            type(observation) is np.ndarray
            and observation.shape == self._vector_shape
            and observation.dtype.kind == "f"
            and not batch
        ):
            inputs["numbers"][rows] = observation  # the usual case, which is worth its shortcut
            return
        values = [self._part(observation, *part, batch) for part in self.parts]
        for index, place in self.places.items():
            inputs["numbers"][rows, place] = self._counted(values[index].reshape(*batch, -1), index)
        for index, picture in self.pictures.items():
            stored, value = inputs[picture.name], values[index]
            stored[rows] = value
            exact = value.dtype.char in "B?" or picture.dtype != "uint8"
            if not (exact or np.array_equal(stored[rows], value)):
                raise BadObservation(
                    f"{name_of(self.parts[index][0])} holds values that the uint8 of its space "
                    "cannot. Declare it as float32"
                )
        if self.mask and self.holds_mask:
            offered = tuple(values[index] for index in self._mask_parts)
            inputs["mask"][rows] = self.mask.flatten(offered, batch)

    def read(self, observations: Any, mask: Any = None) -> tuple[Inputs, bool]:
        """Checked inputs for one observation or a batch, and whether it was a batch."""
        (path, leaf), inputs = self.parts[0], {}
        first = self._part(observations, path)
        batch = first.shape[:1] if first.ndim > len(leaf.shape) else ()
        if self._vector_shape == first.shape[len(batch) :]:
            inputs["numbers"] = first.astype(np.float32).reshape(-1, self.width)
        else:
            values = [self._part(observations, *part, batch) for part in self.parts]
            inputs = self.join(numpy_ops, values)
        if self.mask and self.takes_mask:
            inputs["mask"] = self.mask.flatten(mask, batch).reshape(-1, self.mask.size) != 0
        if problem := self.first_problem(inputs):
            raise BadObservation(problem[1])
        return inputs, bool(batch)

    def dtype_of(self, leaf: Leaf) -> str:
        """Of the tensor that holds a part."""
        return "int64" if leaf.discrete else "float32" if self.origin is None else "float64"

    def from_tensors(self, xp: Ops, observations: Any, mask: Array = None) -> Inputs:
        """Inputs from a batch in the space's own structure, unchecked."""
        values = [xp.asarray(part_at(observations, at), self.dtype_of(x)) for at, x in self.parts]
        inputs = self.join(xp, values)
        if self.mask and self.takes_mask:
            inputs["mask"] = xp.reshape(xp.asarray(mask, "bool"), (-1, self.mask.size))
        return inputs

    def join(self, xp: Ops, values: Sequence[Array]) -> Inputs:
        """Inputs from a batch of values for each of `parts`."""
        flat = [xp.reshape(v, (-1, x.size)) for v, (_, x) in zip(values, self.parts, strict=True)]
        numbers = [xp.asarray(self._counted(flat[i], i), "float32") for i in self.places]
        inputs = {"numbers": xp.concatenate(numbers or [xp.asarray(flat[0][:, :0], "float32")], 1)}
        for index, picture in self.pictures.items():
            inputs[picture.name] = xp.reshape(values[index], (-1, *picture.shape))
        if self.holds_mask:
            inputs["mask"] = xp.concatenate([flat[i] != 0 for i in self._mask_parts], 1)
        return inputs

    def first_problem(self, inputs: Inputs) -> tuple[int, str] | None:
        """A row that no policy could act on, and why. A Box may leave its bounds."""
        rows = inputs["numbers"]
        legal = np.isfinite(rows)
        if self.options.size:
            chosen = rows[:, self.reals :]
            whole = chosen == np.rint(chosen)
            legal[:, self.reals :] = (chosen >= 0) & (chosen < self.options) & whole
        if np.count_nonzero(legal) < legal.size:  # several times faster than `all`
            row, column = np.argwhere(~legal)[0]
            return row, self._explain(column, float(rows[row, column]))
        for index, picture in self.pictures.items():
            pixels = inputs[picture.name]
            if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
                row = np.argwhere(~np.isfinite(pixels))[0, 0]
                return row, f"{name_of(self.parts[index][0])} holds a value that is not finite"
        if self.mask and (stuck := self.mask.stuck(inputs["mask"])).any():
            return int(stuck.argmax()), (
                f"the mask from {self.mask.origin} allows nothing, where an action is needed. "
                "End the episode there, or always allow one action, such as waiting"
            )
        return None

    def unstuck(self, inputs: Inputs) -> Inputs:
        """At an episode's end a mask may allow nothing, which is then read as everything."""
        if self.mask:
            inputs["mask"][self.mask.stuck(inputs["mask"])] = True
        return inputs

    def wide_values(self, observation: Any) -> Any:
        """The real numbers that come in more than 32 bits, with 0 for the others, or None."""
        values = np.zeros(self.reals)
        for index, place in self.places.items():
            value = self._part(observation, *self.parts[index])
            if not self.parts[index][1].discrete and value.dtype.itemsize > 4:
                values[place] = np.where(abs(value) < np.finfo(np.float32).max, value, 0).ravel()
        return values if values.any() else None

    def features(self, xp: Ops, inputs: Inputs, shift: Array, scale: Array) -> Array:
        """Standardised and clipped reals (raw if `scale` is None), one-hot choices, the mask."""
        rows = inputs["numbers"]
        reals = rows[:, : self.reals] if self.options.size else rows
        if scale is not None:
            reals = xp.clip((reals - shift) * scale, *FEATURE_LIMITS)
        parts = [reals]
        if self.options.size:
            watched, levels = self._one_hot
            parts.append(xp.asarray(xp.equal(xp.take(rows, watched, axis=1), levels), "float32"))
        if self.mask:
            parts.append(xp.asarray(inputs["mask"], "float32"))
        return reals if len(parts) == 1 else xp.concatenate(parts if self.reals else parts[1:], -1)

    def entry_name(self, column: int) -> str:
        index, entry = self._locate(column)
        path, leaf = self.parts[index]
        return name_of(path) + (f" entry {entry}" if leaf.shape else "")

    @cached_property  # not built until a space that is too large has been refused
    def _one_hot(self) -> tuple[np.ndarray, np.ndarray]:
        """For each one-hot feature, the column that it watches and the value that turns it on."""
        watched = np.repeat(np.arange(self.reals, self.width), self.options)
        return watched, np.concatenate([np.arange(n, dtype=np.float32) for n in self.options])

    def _counted(self, values: Array, index: int) -> Array:
        leaf = self.parts[index][1]
        if leaf.discrete:
            return values - leaf.low.astype(np.int64)
        return values if self.origin is None else values - self.origin[self.places[index]]

    def _locate(self, column: int) -> tuple[int, int]:
        return next((i, column - p.start) for i, p in self.places.items() if column < p.stop)

    def _explain(self, column: int, value: float) -> str:
        (index, entry), where = self._locate(column), self.entry_name(column)
        leaf = self.parts[index][1]
        if not leaf.discrete:
            return f"{where} is {value}, but must be a finite float32 number"
        low, high = int(leaf.low[entry]), int(leaf.high[entry])
        return f"{where} is {value + low:g}, but its space holds the integers {low} to {high}"

    @staticmethod
    def _part(
        observation: Any, path: Path, leaf: Leaf | None = None, batch: tuple[int, ...] = ()
    ) -> np.ndarray:
        try:
            part = part_at(observation, path)
        except (KeyError, IndexError, TypeError):
            raise BadObservation(f"{name_of(path)} is missing from {observation!r:.200}") from None
        try:
            value = np.asarray(part)
            if value.dtype.kind == "O" and part is not None:  # as a row of a DataFrame is
                value = value.astype(np.float64)
        except (TypeError, ValueError):
            value = np.array(None)
        if value.dtype.kind not in "fiub":
            raise BadObservation(
                f"{name_of(path)} is {part!r:.200}, but must be an array of numbers"
            )
        if leaf is None or value.shape == batch + leaf.shape:
            return value
        if _without_ones(value.shape) == _without_ones(batch + leaf.shape):
            return value.reshape(batch + leaf.shape)
        raise BadObservation(
            f"{name_of(path)} has shape {value.shape}, but its space has shape {leaf.shape}: "
            f"{value!r:.200}"
        )


def _start(placed: tuple[int, slice]) -> int:
    return int(placed[1].start)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
