"""How much each raw weight cuts the gradient's variance, on CartPole-v1.

The policy is trained for a moment and then held still. V and Q are fitted to it, and every
estimator is applied to the same episodes.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import keras_pg
from keras_pg.backend import Tensor, compiled, tf
from keras_pg.collection.rollout import Request, Rollout

EPISODES, SEED = 2000, 0
COMMON = {"env": "CartPole-v1", "seed": SEED, "gamma": 0.98, "hidden_sizes": (32, 32)}
WEIGHTS = {
    "whole return": {"algo": "reinforce", "trajectory_return": True},
    "reward to go": {"algo": "reinforce"},
    "Q": {"algo": "q-actor-critic"},
    "G − V": {"algo": "reinforce-baseline"},
    "GAE, λ = 0.95": {"algo": "a2c"},
    "δ": {"algo": "td-actor-critic"},
    "Q − V": {"algo": "advantage-actor-critic"},
}


def half_trained_policy() -> dict[str, np.ndarray]:
    with keras_pg.Trainer(keras_pg.Config(**COMMON, algo="reinforce-baseline")) as trainer:
        while trainer.iterate()["episode/return"] < 80:
            pass
    return {k: v for k, v in trainer.state().items() if k.startswith(("policy", "norm", "obs"))}


def gradients(settings: dict, policy: dict[str, np.ndarray]) -> np.ndarray:
    """One row per episode."""
    fitting = {"learning_rate": 1e-30, "steps": 600_000, "weight_scaling": "raw"}
    with keras_pg.Trainer(keras_pg.Config(**COMMON | settings | fitting)) as fitted:
        still = {"observation_moments/count": np.array(1e30)}  # holds the normaliser still
        fitted.restore(
            fitted.state() | {n: a for n, a in policy.items() if "optimizer" not in n} | still
        )
        while fitted.agent.scales and fitted.steps < fitted.config.steps:
            fitted.iterate()
    single = COMMON | settings | fitting | {"whole_episodes": True, "num_envs": 1}
    trainer = keras_pg.Trainer(keras_pg.Config(**single))
    trainer.student.restore(fitted.student.state())
    update, dials = trainer.update, np.float32(trainer.schedule.dials(trainer.config, 0))

    @compiled
    def gradient(rollout: Rollout, noise: Tensor) -> Tensor:
        batch, *_ = update.begin(rollout, tf.constant(dials), {})
        batch = batch._replace(weights=update.weighing(rollout, batch, noise)[0])
        _, parts = update.losses.gradients(
            update.losses.policy, update.agent.trainable("policy"), batch
        )
        return tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)

    rng, actions = np.random.default_rng(SEED), trainer.task.actions
    rollouts = (trainer.collector.collect(Request(i)).rollout for i in range(EPISODES))
    return np.array([gradient(rollout, actions.noise(np, rng, 1)) for rollout in rollouts])


if __name__ == "__main__":
    policy = half_trained_policy()
    found = {label: gradients(settings, policy) for label, settings in WEIGHTS.items()}
    variances = {label: rows.var(axis=0).sum() for label, rows in found.items()}
    shares = [variance / variances["whole return"] for variance in variances.values()]
    reference = found["G − V"].mean(axis=0)
    for (label, rows), share in zip(found.items(), shares, strict=True):
        mean = rows.mean(axis=0)
        cosine = mean @ reference / np.linalg.norm(mean) / np.linalg.norm(reference)
        print(f"{label}: variance {share:.2g}, cosine with the mean of G − V {cosine:.2f}")
    figure = Figure(figsize=(6.4, 3), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="variance of one episode's gradient, relative")
    axes.bar_label(axes.barh(list(found), shares), fmt="%.2g", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    figure.savefig(Path(__file__).parent.parent / "docs" / "images" / "variance.png")
