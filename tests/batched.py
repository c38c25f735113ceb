"""Simulators that hold many environments, or many agents."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Counters(gym.vector.VectorEnv):
    """Each shows and pays its step number, and is truncated at 3. A reset step shows rubbish."""

    metadata = {"autoreset_mode": "NextStep"}
    single_observation_space = single_action_space = spaces.Box(0, 9, (1,))

    def __init__(self, num_envs=32):
        self.num_envs, self.prize = num_envs, 1

    def set_prize(self, prize):
        self.prize = prize
        return prize

    def reset(self, *, seed=None, options=None):
        self.time = np.zeros((self.num_envs, 1), np.float32)
        return self.time, {}

    def step(self, actions):
        self.time += 1
        self.time %= 4
        time = self.time[:, 0]
        return self.time, np.where(time, self.prize * time, 999), time < 0, time == 3, {"t": time}


class Relay(ParallelEnv):
    """`a` plays steps 1 and 2, and `b` steps 2 to 4. Naming the bit that it sees pays each 1."""

    metadata, possible_agents = {}, ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def show(self, agents):
        self.bits = {agent: int(self.rng.integers(2)) for agent in agents}
        return dict(self.bits)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.time, self.agents = 0, ["a"]
        return self.show(self.agents), {"a": {}}

    def step(self, actions):
        assert sorted(actions) == self.agents
        rewards = {agent: float(action == self.bits[agent]) for agent, action in actions.items()}
        self.time += 1
        self.agents = [["a", "b"], ["b"], ["b"], []][self.time - 1]
        present = sorted({*actions, *self.agents})
        left, cut = ({x: (x, self.time) == end for x in present} for end in (("a", 2), ("b", 4)))
        return self.show(present), rewards, left, cut, {x: {"t": self.time} for x in present}
