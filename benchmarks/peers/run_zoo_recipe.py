"""Stable-Baselines3 on RL Zoo's recipes for MountainCarContinuous-v0. Training only."""

import json

from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from timing import workload

RECIPES = {
    "a2c": (A2C, 100_000, 4, 0.0, {"n_steps": 100, "sde_sample_freq": 16}),
    "ppo": (
        PPO,
        20_000,
        1,
        -3.29,
        {
            "n_steps": 8,
            "batch_size": 256,
            "n_epochs": 10,
            "gamma": 0.9999,
            "gae_lambda": 0.9,
            "learning_rate": 7.77e-5,
            "clip_range": 0.1,
            "ent_coef": 0.00429,
            "vf_coef": 0.19,
            "max_grad_norm": 5,
        },
    ),
}

if __name__ == "__main__":
    algorithm, steps, count, log_std, settings = RECIPES[workload()["recipe"]]
    envs = make_vec_env("MountainCarContinuous-v0", count, seed=0)
    algorithm(
        "MlpPolicy",
        VecNormalize(envs, gamma=settings.get("gamma", 0.99)),
        use_sde=True,
        policy_kwargs={"log_std_init": log_std, "ortho_init": False},
        seed=0,
        **settings,
    ).learn(steps)
    print(json.dumps({}))
