"""Copies that begin together would show each batch only one stretch of a long episode."""

import numpy as np


def due_for_restart(
    lengths: np.ndarray, age: int, steps: int, episode: int, places: np.ndarray
) -> np.ndarray:
    """The columns to restart now, so that each ends up `places` of an episode behind the first.

    All began an episode of `episode` steps `age` steps ago, and `steps` pass between two calls.
    One whose `length` is not `age` has fallen out of step by itself.
    """
    turns = places * episode
    in_step = (lengths == age) & (age - steps < turns) & (turns <= age) & (turns > 0)
    return np.flatnonzero(in_step & (episode > max(age, 2 * steps)))
