"""Baselines for simple_spread: two rules, and Stable-Baselines3's PPO through SuperSuit.

It needs stable-baselines3, supersuit and mpe2: python run_spread.py [SEED ...]
"""

import sys
from collections.abc import Callable

import numpy as np
import supersuit
import torch
from mpe2.simple_spread import simple_spread
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

Act = Callable[[np.ndarray], np.ndarray]  # from a row for each agent to its action


def score(act: Act, episodes: int = 500) -> float:
    env, total = simple_spread.parallel_env(), 0.0
    for seed in range(episodes):
        seen, _ = env.reset(seed=10_000 + seed)
        while env.agents:
            actions = act(np.array([seen[agent] for agent in env.agents]))
            seen, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            total += np.mean(list(rewards.values()))
    return total / episodes


def going_to(choose: Act) -> Act:
    def act(seen: np.ndarray) -> np.ndarray:
        landmarks = seen[:, 4:10].reshape(-1, 3, 2)
        way = landmarks[np.arange(3), choose(landmarks)] - 0.3 * seen[:, :2]  # brakes in time
        pushes = np.c_[np.full(3, 0.05), -way[:, 0], way[:, 0], -way[:, 1], way[:, 1]]
        return pushes.argmax(axis=1)

    return act


def trained(seed: int) -> Act:
    torch.set_num_threads(1)
    envs = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread.parallel_env())
    envs = supersuit.concat_vec_envs_v1(envs, 8, base_class="stable_baselines3")
    envs.seed = lambda seed: None  # SuperSuit lacks what PPO calls
    envs = VecNormalize(envs)
    model = PPO("MlpPolicy", envs, n_steps=256, batch_size=256, seed=seed, device="cpu")
    model.learn(2_000_000)
    return lambda seen: model.predict(envs.normalize_obs(seen), deterministic=True)[0]


if __name__ == "__main__":
    print("nearest landmark", score(going_to(lambda ways: (ways**2).sum(-1).argmin(-1))))
    print("a landmark each", score(going_to(lambda _: np.arange(3))), flush=True)
    for seed in map(int, sys.argv[1:]):
        print("Stable-Baselines3, seed", seed, score(trained(seed)), flush=True)
