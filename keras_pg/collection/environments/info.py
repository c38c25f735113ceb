"""The entries of `info` that the user asks to have logged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_pg.collection.environments.batch import Misstep


class InfoReader:
    """Gives [columns, keys] values for a step, with NaN where a key is absent."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = tuple(keys)
        self.offered: set[str] = set()  # for the message about a key that never appears

    def blank(self, count: int) -> np.ndarray | None:
        return np.full((count, len(self.keys)), np.nan) if self.keys else None

    def read(self, info: Any, values: np.ndarray | None, row: int) -> None:
        if values is not None and isinstance(info, Mapping):
            self.offered.update(info)
            for index, key in enumerate(self.keys):
                if info.get(key) is not None:
                    values[row, index] = _numbers(key, info[key], 1)[0]

    def read_batch(self, info: Mapping[str, Any], count: int) -> np.ndarray | None:
        """A column that was reset within the step has its last values under "final_info"."""
        values = self.blank(count)
        for entries in (info, info.get("final_info", {})) if values is not None else ():
            self.offered.update(key for key in entries if not key.startswith(("_", "final_")))
            if entries is not info:
                values[info.get("_final_info", [])] = np.nan  # type: ignore[index]
            for index, key in enumerate(self.keys):
                if key in entries:
                    found, there = _numbers(key, entries[key], count), entries.get(f"_{key}", True)
                    np.copyto(values[:, index], found, where=there)  # type: ignore[index]
        return values


def row_of(batched: Any, row: int) -> Any:
    """One environment's share of a `VectorEnv`'s observations or info."""
    if isinstance(batched, Mapping):
        there = (key for key in batched if f"_{key}" not in batched or batched[f"_{key}"][row])
        return {key: row_of(batched[key], row) for key in there}
    if isinstance(batched, tuple):
        return tuple(row_of(part, row) for part in batched)
    return batched[row] if np.ndim(batched) else batched


def _numbers(key: str, value: Any, count: int) -> np.ndarray:
    try:
        numbers = np.broadcast_to(np.asarray(value, float).reshape(-1), count)
        if not np.isinf(numbers).any():
            return numbers
    except (TypeError, ValueError):
        pass
    raise Misstep(f"info[{key!r}] is {value!r:.200}, but --log-info needs one finite number")
