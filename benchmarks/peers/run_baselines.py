"""Stable-Baselines3, or SBX, which shares its interface."""

import sys
from pathlib import Path

import torch
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from timing import report, workload

sys.path.append(str(Path(__file__).parent.parent))

if __name__ == "__main__":
    import environments

    work = workload()
    env = getattr(environments, work["env"].rpartition(":")[2], work["env"])
    sizes = work.get("hidden_sizes", [64, 64])
    if work["library"] == "sbx":
        from flax.linen import tanh as activation
        from sbx import PPO
    else:
        from stable_baselines3 import PPO
        from torch.nn import Tanh as activation
    options = {}
    if work["vector"] == "SubprocVecEnv":
        options = {"start_method": "fork"}  # the quickest to start
        torch.set_num_threads(1)  # leaves the cores to the simulators
    vector = getattr(vec_env, work["vector"])
    envs = make_vec_env(
        env,
        work["num_envs"],
        env_kwargs=work.get("env_kwargs"),
        vec_env_cls=vector,
        vec_env_kwargs=options,
    )
    steps = work["num_envs"] * work["rollout_steps"]
    model = PPO(
        "MlpPolicy",
        vec_env.VecNormalize(envs),
        n_steps=work["rollout_steps"],
        batch_size=steps // work["minibatches"],
        n_epochs=work["epochs"],
        policy_kwargs={"net_arch": {"pi": sizes, "vf": sizes}, "activation_fn": activation},
        device="cpu",
    )
    report(lambda: model.learn(steps, reset_num_timesteps=False), steps)
    envs.close()
