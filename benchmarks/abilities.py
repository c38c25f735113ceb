"""Tasks that need memory, a mask or convolutions."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

SPEEDS = {"CartPole-v1": (1, 3), "Pendulum-v1": (2,), "MountainCarContinuous-v0": (1,)}


class Task(gym.Env):
    def begin(self) -> Any:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        return self.begin(), {}


class Recall(Task):
    """Name the cue that was shown 20 steps ago. The best return is 1, and guessing gives 0.25."""

    WAIT, ASK = 4, 5
    observation_space, action_space = Discrete(6), Discrete(4)

    def begin(self) -> int:
        self.cue, self.left = int(self.np_random.integers(4)), 20
        return self.cue

    def step(self, action: int) -> tuple:
        if self.left == 0:
            return self.WAIT, float(action == self.cue), True, False, {}
        self.left -= 1
        return self.WAIT if self.left else self.ASK, 0.0, False, False, {}


class NoVelocity(gym.wrappers.TransformObservation):
    """A classic task whose speeds all read 0."""

    def __init__(self, task: str = "CartPole-v1") -> None:
        env = gym.make(task)
        visible = np.isin(np.arange(env.observation_space.shape[0]), SPEEDS[task], invert=True)
        super().__init__(env, lambda observation: observation * visible, None)


class BinPacking(Task):
    """Items of 2 to 12 go into 20 bins of 20, until one fits nowhere. Best fit packs 380."""

    observation_space, action_space = Box(0, 20, (21,)), Discrete(20)

    def action_masks(self) -> np.ndarray:
        return self.state[:-1] >= self.state[-1]

    def begin(self) -> np.ndarray:
        self.state = np.full(21, 20, np.float32)  # the room in each bin, then the item
        return self.next_item()

    def next_item(self) -> np.ndarray:
        self.state[-1] = self.np_random.integers(2, 13)
        return self.state.copy()

    def step(self, action: int) -> tuple:
        packed = float(self.state[-1])
        self.state[action] -= packed
        assert self.state[action] >= 0, "the bin was too full"
        return self.next_item(), packed, not self.action_masks().any(), False, {}


class TwoChoices(Task):
    """Each choice allows two options, which only the mask shows, and the higher pays 1."""

    observation_space, action_space = Discrete(1), MultiDiscrete([3, 5])

    def begin(self) -> int:
        self.pairs = [self.np_random.choice(n, 2, replace=False) for n in (3, 5)]
        return 0

    def action_masks(self) -> np.ndarray:
        mask = np.zeros(8, bool)
        mask[self.pairs[0]] = mask[3 + self.pairs[1]] = True
        return mask

    def step(self, action: np.ndarray) -> tuple:
        assert self.action_masks()[action + np.array([0, 3])].all(), "a forbidden option"
        return 0, float(np.sum(action == np.max(self.pairs, axis=1))), True, False, {}


class PointAtIt(Task):
    """Point at the red square among three green ones, on noise. The best is 1, and blind 0.53."""

    observation_space, action_space = Box(0, 255, (48, 48, 3), np.uint8), Box(-1, 1, (2,))

    def begin(self) -> np.ndarray:
        self.frame = self.np_random.integers(0, 64, (48, 48, 3), np.uint8)
        corners = self.np_random.integers(44, size=(4, 2))
        for index, (top, left) in enumerate(corners):
            self.frame[top : top + 5, left : left + 5, min(index, 1)] = 255
        self.target = corners[0] * 2 / 43 - 1
        return self.frame

    def step(self, action: np.ndarray) -> tuple:
        return self.frame, 1 - 0.46 * float(abs(action - self.target).sum()), True, False, {}


class Taxi(gym.Wrapper):
    """Taxi-v4. With `in_turn`, 300 episodes meet each of its starts once."""

    def __init__(self, in_turn: bool = False) -> None:
        super().__init__(gym.make("Taxi-v4"))
        self.in_turn, self.turn = in_turn, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        start, taxi = super().reset(seed=seed), self.unwrapped
        if not self.in_turn:
            return start
        taxi.s, self.turn = (
            np.flatnonzero(taxi.initial_state_distrib)[self.turn % 300],
            self.turn + 1,
        )
        return taxi.s, {"action_mask": taxi.action_mask(taxi.s)}


def minatar(game: str) -> gym.Env:
    """With the game's own actions only, and with sticky actions, as its authors have it."""
    from minatar.gym import BaseEnv

    return BaseEnv(game, use_minimal_action_set=True)
