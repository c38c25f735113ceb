"""Stand-ins for large and for slow simulators."""

import time
from typing import Any

import gymnasium as gym
import numpy as np


class Wide(gym.Env):
    """`size` random observations, after `delay` seconds a step."""

    def __init__(self, size: int = 10, delay: float = 0.0) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (size,))
        self.action_space = gym.spaces.Box(-1, 1, (3,))
        self.size, self.delay = size, delay

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        return self.np_random.random(self.size, np.float32), {}

    def step(self, action: np.ndarray) -> tuple:
        if self.delay:
            time.sleep(self.delay)
        return self.np_random.random(self.size, np.float32), float(action[0]), False, False, {}
