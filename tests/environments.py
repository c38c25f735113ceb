"""Small environments with known right answers, written the way users write theirs."""

import os
import random
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Signal(gym.Env):
    """One step. The observation is −1 or 1, and the action that matches it pays `prize`."""

    def __init__(self, prize=1.0):
        self.prize = prize
        self.observation_space = spaces.Box(-1, 1, (1,))
        self.action_space = spaces.Discrete(2)

    def observe(self):
        return np.float32([2 * self.bit - 1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        won = action == self.bit
        return self.observe(), self.prize * won, True, False, {"is_success": won}


class Barometer(Signal):
    """The signal rides on a large constant, beside a constant and a large distraction."""

    def __init__(self, prize=1.0):
        super().__init__(prize)
        self.observation_space = spaces.Box(-1, 1, (3,), np.float64)  # bounds that it ignores

    def observe(self):
        return [101_325.0 + self.bit, -3.0, 1e9 * self.np_random.random()]


class Cockpit(Signal):
    """Nested spaces on both sides. It checks some actions, and pays up to 1."""

    def __init__(self):
        self.observation_space = spaces.Dict(
            {"z lamp": spaces.Discrete(2, start=5), "a/b": spaces.Tuple([spaces.Box(0, 1, (2, 2))])}
        )
        self.action_space = spaces.Dict(
            lever=spaces.Box(100, 200, ()),
            switches=spaces.Tuple(
                [spaces.MultiDiscrete([2, 4], start=[-1, 3]), spaces.MultiBinary(1)]
            ),
        )

    def observe(self):
        parts = [("z lamp", 5 + self.bit), ("a/b", (self.np_random.random((2, 2), np.float32),))]
        return dict(parts[:: 2 * self.bit - 1])

    def step(self, action):
        assert self.np_random.random() > 0.1 or self.action_space.contains(action), action
        dials, relay = action["switches"]
        hits = [
            1 - abs(action["lever"] - (120, 180)[self.bit]) / 60,
            np.mean(dials == ([-1, 3], [0, 6])[self.bit]),
            relay[0] == self.bit,
        ]
        return self.observe(), np.array([np.mean(hits)]), True, False, {}


class Counter(gym.Env):
    """Shows and pays its step number, from one reused array. It terminates at `length`, if any."""

    def __init__(self, length=None, delay=0.0):
        self.length, self.delay, self.buffer = length, delay, np.zeros(1, np.float32)
        self.observation_space = spaces.Box(0, np.inf, (1,))
        self.action_space = spaces.Box(-0.1, 0.1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[0] = 0
        return self.buffer, {}

    def step(self, action):
        time.sleep(self.delay)
        self.buffer[0] += 1
        return self.buffer, float(self.buffer[0]), self.buffer[0] == self.length, False, {}


class Lottery(Counter):
    """Lasts 1 step or 20, by a coin."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.choice([1, 20])
        return result


class Superstitious(Signal):
    """Draws from the global generators."""

    def reset(self, *, seed=None, options=None):
        self.bit = np.random.randint(2)
        return np.float32([random.random()]), {}


class Jam(Exception):
    def __init__(self, code, part):
        super().__init__(f"{part} jammed with code {code}")


class Faulty(Signal):
    """Goes wrong in the way named, from its step `after` on."""

    def __init__(self, fault, after=0):
        super().__init__()
        self.fault, self.after, self.steps = fault, after, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps <= self.after:
            return observation, reward, *rest
        if self.fault == "raises":
            raise ConnectionError("the gearbox jammed")
        if self.fault == "raises its own":
            raise Jam(7, "gearbox")
        if self.fault == "dies beside its simulator":
            os.system("sleep 60 >/dev/null 2>&1 & echo $! >> simulators")
        if self.fault == "exits":
            sys.exit()
        if self.fault == "hangs":
            time.sleep(1000)
        if self.fault.startswith("dies"):
            os._exit(3)
        return {
            "nan reward": (observation, float("nan"), *rest),
            "two rewards": (observation, [1.0, 2.0], *rest),
            "no reward": (observation, None, *rest),
            "infinite": (np.float32([np.inf]), reward, False, False, {}),
            "shape": (np.zeros(3), reward, False, False, {}),
            "text": ("left", reward, False, True, {}),
            "old step": (observation, reward, True, {}),
        }[self.fault]


class Tracked(Signal):
    """Keeps a file in `folder` while it is open, and may insist on being the only one."""

    def __init__(self, folder, alone=False):
        super().__init__()
        assert not (alone and any(Path(folder).iterdir())), "another instance is open"
        self.marker = Path(folder) / f"{os.getpid()}-{id(self)}"
        self.marker.touch()

    def close(self):
        self.marker.unlink(missing_ok=True)


class Hoarder(Counter):
    """Takes 400 MB on its 20th step."""

    def step(self, action):
        if self.buffer[0] == 19:
            type(self).hoard = np.ones(50_000_000)
        return super().step(action)


class CrashingRenderer(Signal):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        super().__init__()

    def render(self):
        os.abort()


class Constant(gym.Env):
    """Pays 1 a step from a single state, whatever the action, and never ends by itself."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, False, False, {}


class Ladder(gym.Env):
    """Two steps. Action 1 pays 1 on the first and 2 on the second; action 0 pays nothing."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return 0, {}

    def step(self, action):
        self.rung += 1
        return self.rung, float(action * self.rung), self.rung == 2, False, {}


class Lamp(Signal):
    """The signal is one pixel of a picture, in its first corner or its last."""

    def __init__(self, shape=(6, 6, 1)):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, tuple(shape), np.uint8)

    def observe(self):
        picture = self.np_random.integers(20, size=self.observation_space.shape, dtype=np.uint8)
        picture.flat[-self.bit] = 255
        return picture


class Reminder(gym.Env):
    """Shows a bit, then blanks, and pays for that bit at its last step. Guessing gives 0.5."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=4):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.time = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.bit - 1]), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.length
        return np.zeros(1, np.float32), float(over and action == self.bit), over, False, {}


class Menu(gym.Env):
    """Two steps. Only the mask shows what is on offer, and each choice pays for its dearest option.

    The mask allows nothing at the end, and a forbidden action raises. The best return is 1.
    """

    KINDS = {
        "Discrete": (lambda: spaces.Discrete(4, start=-1), [4], [-1]),
        "MultiDiscrete": (lambda: spaces.MultiDiscrete([3, 4], start=[0, 5]), [3, 4], [0, 5]),
        "MultiBinary": (lambda: spaces.MultiBinary(2), [2, 2], [0, 0]),
    }

    def __init__(self, source="method", kind="Discrete", length=2):
        make, self.sizes, self.starts = self.KINDS[kind]
        self.source, self.length, self.action_space = source, length, make()
        self.observation_space = spaces.Discrete(1)
        if source == "method":
            self.action_masks = lambda: np.concatenate(self.offer)
        if source == "observation":
            flags = spaces.MultiBinary(sum(self.sizes))
            self.observation_space = spaces.Dict(observation=spaces.Discrete(1), action_mask=flags)

    def show(self):
        counts = [self.np_random.integers(1, 3) * (self.time < self.length) for _ in self.sizes]
        orders = map(self.np_random.permutation, self.sizes)
        self.offer = [np.int8(order < n) for order, n in zip(orders, counts, strict=True)]
        if self.source == "observation":
            return {"observation": 0, "action_mask": np.concatenate(self.offer)}, {}
        return 0, {"action_mask": tuple(self.offer)} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        pairs = list(zip(self.offer, np.ravel(action) - self.starts, strict=True))
        assert all(offer[index] for offer, index in pairs), "a forbidden action"
        reward = np.mean([index == offer.nonzero()[0][-1] for offer, index in pairs]) / self.length
        self.time += 1
        observation, info = self.show()
        return observation, reward, self.time == self.length, False, info


class Everything(Menu):
    """A mask, a picture, a number and a choice, in episodes that a time limit may cut."""

    def __init__(self, length=5, side=6):
        super().__init__("method", "MultiDiscrete", length)
        camera = spaces.Box(0, 255, (2, side, side), np.uint8)
        self.observation_space = spaces.Dict(
            camera=camera, gear=spaces.Discrete(3), speed=spaces.Box(-9, 9, (2,))
        )

    def show(self):
        super().show()
        return self.observation_space.sample(), {}
