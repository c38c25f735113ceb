"""From 1 Ray actor to 8, on an environment that sleeps 5 ms a step.

bash tests/cluster/isolated python benchmarks/scaling.py
"""

import pickle
import sys
import time
from pathlib import Path

import numpy as np
from environments import Wide

import keras_pg
from keras_pg.collection.rollout import Request

sys.path.append(str(Path(__file__).parent.parent / "tests" / "cluster"))
from local_cluster import local_cluster

WORK = {"env": Wide, "env_kwargs": {"delay": 0.005}, "num_envs": 8, "rollout_steps": 128}
WORK["longest_episode"] = 1000  # or each actor would first spend a minute looking for an end
ITERATIONS = 3


def rate(address: str, workers: int) -> float:
    with keras_pg.Trainer(keras_pg.Config(**WORK, cluster=address, workers=workers)) as trainer:
        trainer.iterate()
        began, before = time.perf_counter(), trainer.steps
        for _ in range(ITERATIONS):
            trainer.iterate()
        return (trainer.steps - before) / (time.perf_counter() - began)


def learner_costs() -> None:
    with keras_pg.Trainer(keras_pg.Config(**WORK | {"env_kwargs": {}}, workers=0)) as trainer:
        trainer.iterate()
        collected = trainer.collector.collect(Request(1))
    weights = trainer.agent.acting_weights()
    began = time.perf_counter()
    for _ in range(50):
        trainer.update(
            collected.rollout, np.random.default_rng(0), trainer.schedule.dials(trainer.config, 0)
        )
    per_step = (time.perf_counter() - began) / 50 / collected.steps
    print(f"update: {per_step * 1e6:.1f} µs a step")
    print(f"rollout: {len(pickle.dumps(collected)) / collected.steps:.0f} bytes a step")
    print(f"weights: {len(pickle.dumps(weights)):,} bytes per actor and iteration")


if __name__ == "__main__":
    learner_costs()
    with local_cluster() as cluster:
        rates = {workers: rate(cluster.address, workers) for workers in (1, 2, 4, 8)}
    for workers, value in rates.items():
        print(f"{workers} actors: {value:,.0f} steps/s, {value / rates[1]:.2f}×")
