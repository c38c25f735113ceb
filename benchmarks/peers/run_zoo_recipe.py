"""Stable-Baselines3 on RL Zoo's A2C recipe for MountainCarContinuous-v0. Training only."""

from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

if __name__ == "__main__":
    envs = make_vec_env("MountainCarContinuous-v0", 4, seed=0)
    A2C(
        "MlpPolicy",
        VecNormalize(envs),
        n_steps=100,
        use_sde=True,
        sde_sample_freq=16,
        policy_kwargs={"log_std_init": 0.0, "ortho_init": False},
        seed=0,
    ).learn(100_000)
