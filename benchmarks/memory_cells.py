"""The GRU against the minGRU, whose gates see only the input, and against four stacked frames."""

import statistics
import sys
import time
from typing import Any

from abilities import NoVelocity, Recall
from gymnasium.wrappers import FrameStackObservation

import keras_pg
from keras_pg.collection.evaluation import Evaluator
from keras_pg.policy import layers, network
from keras_pg.traced import Traced

TASKS = {
    "Recall": (Recall, {}),
    "CartPole": (NoVelocity, {}),
    "Pendulum": (NoVelocity, {"task": "Pendulum-v1"}),
}
STEPS, SEEDS = 100_000, range(3)


def min_gru(xp: Any, shown: Any, recalled: Any, state: Any) -> Any:
    """h′ = z h + (1 − z) xₙ, from Feng et al., 2024. XLA drops the layers that go unused."""
    return shown[2] + xp.sigmoid(shown[0]) * (state - shown[2])


def run(**settings: Any) -> tuple[float, float]:
    """The last policy's return, and steps a second after compiling."""
    with keras_pg.Trainer(
        keras_pg.Config(steps=STEPS, workers=0, threads=1, **settings)
    ) as trainer:
        trainer.iterate()
        began, before = time.process_time(), trainer.steps
        while trainer.steps < STEPS:
            trainer.iterate()
    rate = (trainer.steps - before) / (time.process_time() - began)
    played = Evaluator(trainer.task, 0, side_by_side=16)(trainer.policy(), 96)
    return played.score()["return_mean"], rate


if __name__ == "__main__":
    stacked = {"wrapper": lambda env: FrameStackObservation(env, 4)}
    for name in sys.argv[1:] or ("GRU", "minGRU", "frames"):
        network.gru = min_gru if name == "minGRU" else layers.gru
        Traced.shared.clear()
        for label, (env, kwargs) in TASKS.items():
            own = stacked if name == "frames" else {"memory": "gru"}
            returns, rates = zip(
                *(run(env=env, env_kwargs=kwargs, seed=s, **own) for s in SEEDS), strict=True
            )
            print(
                name,
                label,
                *(f"{r:.3g}" for r in returns),
                f"{statistics.median(rates):,.0f} steps/s",
                flush=True,
            )
