"""Stable-Baselines3's and sb3-contrib's PPOs for memory, masks and pictures, at our sizes."""

import sys
from pathlib import Path

import gymnasium as gym
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecNormalize
from timing import report, workload
from torch import nn

sys.path.append(str(Path(__file__).parent.parent))


class Encoder(BaseFeaturesExtractor):
    """What keras-pg chooses for 48 × 48 pictures."""

    def __init__(self, space: gym.Space) -> None:
        super().__init__(space, 128)
        convolutions = nn.Conv2d(3, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()
        self.layers = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(800, 128), nn.ReLU())

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.layers(pictures)


if __name__ == "__main__":
    import abilities

    work = workload()
    name, steps = work["env"].rpartition(":")[2], work["num_envs"] * work["rollout_steps"]
    kind, policy, network = {
        "NoVelocity": (RecurrentPPO, "MlpLstmPolicy", {"lstm_hidden_size": 64, "net_arch": [64]}),
        "BinPacking": (MaskablePPO, "MlpPolicy", {}),
        "PointAtIt": (PPO, "CnnPolicy", {"features_extractor_class": Encoder}),
    }[name]
    envs = make_vec_env(getattr(abilities, name), work["num_envs"])
    torch.set_num_threads(work["peer_threads"])
    model = kind(
        policy,
        VecNormalize(envs, norm_obs=kind is not PPO),
        n_steps=work["rollout_steps"],
        batch_size=steps // work["minibatches"],
        n_epochs=work["epochs"],
        policy_kwargs={"net_arch": [64, 64], "activation_fn": nn.Tanh} | network,
        device="cpu",
    )
    report(lambda: model.learn(steps, reset_num_timesteps=False), steps)
