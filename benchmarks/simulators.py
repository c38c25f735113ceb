"""A simulator that is batched by nature."""

from typing import Any

import gymnasium as gym
import numpy as np


class Warehouses(gym.vector.VectorEnv):
    """For 100 days, orders of up to 30 take 3 days to arrive, and demand is Poisson with mean 10.

    A unit left overnight costs 1, and a lost sale 9. A capped order-up-to rule scores −978.
    """

    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}  # noqa: RUF012
    single_observation_space = gym.spaces.Box(0, 999, (4,))  # on hand, then on its way
    single_action_space = gym.spaces.Box(0, 30, (1,))

    def __init__(self, num_envs: int = 256) -> None:
        self.num_envs = num_envs

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.days_left, self.pipeline = 100, np.full((self.num_envs, 4), 10, np.float32)
        return self.pipeline, {}

    def step(self, orders: np.ndarray) -> tuple:
        no = np.zeros(self.num_envs, bool)
        if not self.days_left:
            return self.reset()[0], np.zeros(self.num_envs), no, no, {}
        balance = self.pipeline[:, 0] - self.np_random.poisson(10, self.num_envs)
        self.pipeline = np.concatenate([self.pipeline[:, 1:], orders], axis=1)
        self.pipeline[:, 0] += balance.clip(0)
        self.days_left -= 1
        return self.pipeline, np.minimum(-balance, 9 * balance), no, no | (not self.days_left), {}
