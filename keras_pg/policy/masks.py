"""Action masks: one flag for each option of each choice, true where it is allowed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from keras_pg.policy.spaces import BadObservation

KEY = "action_mask"


class Mask(NamedTuple):
    source: Literal["method", "info", "observation"]
    options: tuple[int, ...]  # of each choice

    @property
    def size(self) -> int:
        return sum(self.options)

    @property
    def origin(self) -> str:
        return "action_masks()" if self.source == "method" else f"{self.source}[{KEY!r}]"

    def flatten(self, offered: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
        """[*batch, size], from an array or from a tuple or dict with a part for each choice."""
        if type(offered) is np.ndarray and offered.shape == (*batch, self.size):
            return offered  # the usual case
        try:
            flat = _joined(offered, batch)
        except (TypeError, ValueError):
            flat = None
        if flat is None or flat.shape[-1] != self.size:
            found = "is not an array of flags" if flat is None else f"has {flat.shape[-1]} entries"
            raise BadObservation(
                f"the mask from {self.origin} {found}: {offered!r:.200}. It must have {self.size}: "
                "one for each option of each choice, and two for a MultiBinary bit"
            )
        return flat

    def stuck(self, masks: np.ndarray) -> Any:
        """For each of [B, size], whether some choice is left with no option."""
        if len(self.options) == 1:
            return ~masks.any(axis=1)
        starts = np.cumsum(self.options) - self.options
        return ~np.logical_or.reduceat(masks, starts, axis=1).all(axis=1)


def _joined(offered: Any, batch: tuple[int, ...]) -> np.ndarray:
    if isinstance(offered, Mapping):
        offered = tuple(offered[key] for key in sorted(offered))
    in_parts = isinstance(offered, tuple) or (isinstance(offered, list) and not batch)
    if in_parts and not all(map(np.isscalar, offered)):
        return np.concatenate([_joined(part, batch) for part in offered if part is not None], -1)
    flags = np.asarray(offered)
    if flags.dtype.kind not in "fiub":
        raise TypeError
    return flags.reshape(*batch, -1)
