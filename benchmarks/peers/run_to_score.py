"""Stable-Baselines3's default PPO, with VecNormalize, until it reaches a score or time is up."""

import json
import time
from functools import partial

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from timing import workload

BETWEEN_EVALUATIONS = 51_200
# make_vec_env asks for frames, for which LunarLander piles up exhaust that slows its physics.
UNSEEN = {"render_mode": None}

if __name__ == "__main__":
    work, best, began = workload(), -float("inf"), time.monotonic()
    make = partial(make_vec_env, work["env"], seed=work["seed"], env_kwargs=UNSEEN)
    envs, judge = VecNormalize(make(1)), VecNormalize(make(10))
    model = PPO("MlpPolicy", envs, seed=work["seed"], device="cpu")
    while best < work["score"] and time.monotonic() - began < work["limit"]:
        model.learn(BETWEEN_EVALUATIONS, reset_num_timesteps=False)
        judge.obs_rms, judge.training = envs.obs_rms, False
        best = max(best, float(evaluate_policy(model, judge, 10)[0]))
    print(json.dumps({"steps": model.num_timesteps, "return": best}))
