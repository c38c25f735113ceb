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


class Camera(gym.Env):
    """A picture, 100 readings and a mask, for 100 steps."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = gym.spaces.Discrete(6)

    def __init__(self, side: int = 84, render_mode: str | None = None) -> None:
        picture = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        readings = gym.spaces.Box(0, 1, (100,))
        self.observation_space = gym.spaces.Dict(picture=picture, readings=readings)
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        shape = self.observation_space["picture"].shape
        self.time, self.picture = 0, self.np_random.integers(256, size=shape, dtype=np.uint8)
        return self.observe(), {}

    def step(self, action: int) -> tuple:
        self.time += 1
        return self.observe(), float(action), False, self.time == 100, {}

    def observe(self) -> dict[str, np.ndarray]:
        return {"picture": self.picture, "readings": self.np_random.random(100, np.float32)}

    def action_masks(self) -> np.ndarray:
        return np.arange(6) != self.time % 6

    def render(self) -> np.ndarray:
        return np.roll(self.picture, self.time, axis=0)


def crowd(agents: int) -> Any:
    """Agents that each live in a `Wide` of their own, for 100 steps."""
    from pettingzoo import ParallelEnv

    class Crowd(ParallelEnv):
        def __init__(self) -> None:
            self.world, self.possible_agents = Wide(), [f"agent {n}" for n in range(agents)]

        def observation_space(self, agent: str) -> gym.Space:
            return self.world.observation_space

        def action_space(self, agent: str) -> gym.Space:
            return self.world.action_space

        def reset(self, seed: int | None = None, options: Any = None) -> tuple:
            self.agents, self.time = self.possible_agents, 0
            return dict.fromkeys(self.agents, self.world.reset(seed=seed)[0]), {}

        def step(self, actions: dict[str, np.ndarray]) -> tuple:
            self.time += 1
            steps = zip(*map(self.world.step, actions.values()), strict=True)
            shown, rewards, over, _, infos = (dict(zip(actions, x, strict=True)) for x in steps)
            return shown, rewards, over, dict.fromkeys(actions, self.time == 100), infos

    return Crowd()
