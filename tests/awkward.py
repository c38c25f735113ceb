"""Environments that work, but break an assumption that a trainer is tempted to make."""

import os
import random

import gymnasium as gym
import numpy as np
from environments import Signal
from gymnasium import spaces

BOARD = {}


class Echo(gym.Env):
    """One step, which costs the squared distance to a number that is shown in the way named."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, shown):
        self.shown = shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = reading = self.np_random.uniform(-1, 1)
        if self.shown == "sentinel" and self.np_random.random() < 0.01:
            self.goal, reading = 0, -32768
        if self.shown == "heavy tails":
            reading /= 1 - abs(reading)
        return np.array([reading + 1.7e9 * (self.shown == "timestamp")]), {}

    def step(self, action):
        return None, -((action[0] - self.goal) ** 2), True, False, {}


class Rewired(Signal):
    """Its world is drawn in `__init__`, from each kind of generator."""

    def __init__(self):
        super().__init__()
        sources = np.random, random, np.random.default_rng(), random.Random(), self.np_random
        self.world = [source.random() for source in sources]


class OneBoard(Signal):
    """All copies keep their state in the module."""

    bit = property(lambda self: BOARD["bit"], lambda self, bit: BOARD.update(bit=bit))


class Diary(Signal):
    """Each reset turns to the next of 30 pages, which pays its number."""

    page = -1

    def reset(self, *, seed=None, options=None):
        self.page = (self.page + 1) % 30
        return super().reset(seed=seed)

    def step(self, action):
        return self.observe(), self.page, True, False, {}


class Sampler(Signal):
    """Draws from its space, and from a generator that `reset` does not seed."""

    def __init__(self):
        super().__init__()
        self.observation_space, self.own = spaces.Box(0, 1, (2,)), np.random.default_rng()

    def observe(self):
        return np.float32([self.observation_space.sample()[0], self.own.random()])


class Revised(Signal):
    """With REVISED set, the other action pays, and pays half."""

    def step(self, action):
        reward = 0.5 * (action != self.bit) if "REVISED" in os.environ else action == self.bit
        return self.observe(), float(reward), True, False, {}


class Turnstile(gym.Env):
    """Opens once both actions have been tried, which a policy that never varies does not do."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.tried = []
        return 0, {}

    def step(self, action):
        self.tried.append(int(action))
        return 0, -1.0, len(set(self.tried)) == 2, len(self.tried) == 30, {}


class Logger(Signal):
    """Beside its signal, it shows a constant and a clock."""

    clock = 0

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))

    def observe(self):
        self.clock += 1
        return np.float32([self.bit, 7, self.clock])


class Casual(Signal):
    """Gives its reading in the form named."""

    def __init__(self, form):
        super().__init__()
        self.form = form

    def observe(self):
        return {"bare": 0.5, "objects": np.array([0.5], object), "nested": [[0.5]]}[self.form]


class Steering(Signal):
    """An action of exactly zero has no direction."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(-1, 1, (2,))

    def step(self, action):
        return self.observe(), action[0] / np.hypot(*action), True, False, {}
