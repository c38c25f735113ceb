"""Copies that begin together would show each batch only one stretch of a long episode."""

from collections.abc import Callable

import numpy as np

from keras_pg.collection.player import Player
from keras_pg.collection.rollout import Collected

LONG_EPISODE = 8  # in rollouts; restarts spread a shorter one soon enough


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


def give_head_starts(
    player: Player, play: Callable[[int], Collected], places: np.ndarray, rollout: int, most: int
) -> tuple[int, bool]:
    """Plays each copy `places` into its episode, once a scout has found how long that is.

    Otherwise a policy would be set in its ways before it met the episode's end. Gives the steps
    taken, which are not learned from, and whether the copies are spread.
    """
    taken = episode = 0
    player.reset([None], once=False)
    while taken < most and not episode:
        scouted = play(min(rollout, most - taken))
        taken, episode = taken + scouted.steps, sum(e.length for e in scouted.episodes[:1])
        if not scouted.steps:  # out of time
            break
    is_long = episode > LONG_EPISODE * rollout
    leads = (places[::-1] * episode * is_long).astype(int)
    for column, gap in enumerate(-np.diff(leads, append=0)):
        player.restart([column])
        for start in range(0, gap, rollout):
            taken += play(min(rollout, gap - start)).steps
    return taken, is_long
