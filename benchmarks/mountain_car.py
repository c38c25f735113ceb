"""The headline: seeds 0 to 9 of the default command, each on 2,000 fresh Gymnasium episodes.

The SavedModel drives, and none of the trainer's own evaluation code is used.
"""

import json

import gymnasium as gym
import numpy as np
from scores import CAR, runs_of

from keras_pg.backend import tf
from keras_pg.runs.folder import Run

EPISODES = 2000


def drive(run: Run, seed: int) -> dict[str, float]:
    policy, envs = tf.saved_model.load(run.saved_model), [gym.make(CAR) for _ in range(EPISODES)]
    first = 2**32 + seed * EPISODES  # above every seed that the trainer uses
    observations = np.array([env.reset(seed=first + i)[0] for i, env in enumerate(envs)])
    returns, active, misses = np.zeros(EPISODES), set(range(EPISODES)), 0
    while active:
        actions = policy.act(observations).numpy()
        for i in list(active):
            observations[i], reward, arrived, timed_out, _ = envs[i].step(actions[i])
            returns[i] += reward
            if arrived or timed_out:
                active.remove(i)
                misses += not arrived
    return {"return": returns.mean(), "misses": misses}


def main() -> None:
    scores = []
    for seed, run in enumerate(runs_of("mountain-car")["default"]):
        kept = run.path / "benchmark.json"
        if not kept.is_file():
            kept.write_text(json.dumps(drive(run, seed)))
        scores.append(json.loads(kept.read_text()))
        print(f"seed {seed}: {scores[-1]['return']:.3f}, {scores[-1]['misses']} misses")
    returns, misses = [s["return"] for s in scores], sum(s["misses"] for s in scores)
    print(f"median {np.median(returns):.3f}, lowest {min(returns):.3f}")
    print(f"{misses} of {EPISODES * len(scores):,} episodes missed the flag")


if __name__ == "__main__":
    main()
