"""The policy gradient, E[weight · ∇ log π(a|s)], and the critics' regression."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from keras_pg.algorithms import ALGORITHMS
from keras_pg.backend import Tensor, keras, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.learning.agent import Agent
from keras_pg.learning.normaliser import Moments
from keras_pg.learning.objectives import (
    approximate_kl,
    centred,
    clipped_surrogate,
    masked_mean,
    root_mean_square,
)
from keras_pg.learning.targets import flat, targets_of
from keras_pg.policy.heads import entropy, log_probability
from keras_pg.settings.config import Config


class Batch(NamedTuple):
    """One row per step."""

    features: Tensor
    samples: Tensor
    valid: Tensor
    weights: Tensor
    targets: dict[str, Tensor]
    predictions: dict[str, Tensor]
    old_log_pi: Tensor  # of the policy that collected the step; only PPO reads it

    def rows(self, indices: Tensor) -> "Batch":
        return Batch(*tf.nest.map_structure(lambda column: tf.gather(column, indices), self))


class Learner:
    """Computes losses and their gradients. `update.py` orders and applies the steps."""

    def __init__(self, agent: Agent, config: Config) -> None:
        self.agent, self.config, self.algorithm = agent, config, ALGORITHMS[config.algo]
        self.weight_moments = Moments("weight_moments", ())
        self.entropy_bonus = tf.Variable(config.entropy_bonus, dtype=tf.float32, trainable=False)

    def policy_loss(self, batch: Batch) -> Tensor:
        distribution = self.agent.policy(batch.features)
        log_pi = log_probability(distribution, batch.samples)
        if self.algorithm.objective == "clipped":
            objective = clipped_surrogate(
                log_ratios=log_pi - batch.old_log_pi,
                weights=batch.weights,
                clip_range=self.config.clip_range,
            )
        else:
            objective = log_pi * batch.weights  # with a baseline: log π(a|s) · (G − V(s))
        if self.config.entropy_bonus or self.config.final_entropy_bonus:
            objective += self.entropy_bonus * entropy(distribution)
        if self.config.whole_episodes:
            # A sum per episode: dividing by the steps would give short episodes more say.
            episodes = self.config.num_envs / self.config.minibatches
            return -tf.reduce_sum(objective * batch.valid) / episodes
        return -masked_mean(objective, batch.valid)

    def critic_loss(self, batch: Batch) -> Tensor:
        losses = []
        for name, critic in self.agent.critics.items():
            inputs = self.agent.critic_input(name, batch.features, batch.samples)
            errors = critic.errors(inputs, batch.targets[name])
            losses.append(0.5 * masked_mean(tf.square(errors), batch.valid))
        return tf.add_n(losses)

    @staticmethod
    def gradients(
        loss_of: Callable[[Batch], Tensor], variables: Sequence[keras.Variable], batch: Batch
    ) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            loss = loss_of(batch)
        return loss, tape.gradient(loss, variables)

    def prepare(self, rollout: Rollout, noise: Tensor) -> tuple[Batch, Tensor]:
        """The rollout's rows with their weights and targets, and the explained variance."""
        weights, targets, predictions, fit = targets_of(self.agent, rollout, noise, self.config)
        features, valid = (
            self.agent.policy.features(flat(rollout.observations)),
            flat(rollout.valid),
        )
        weights = self.scaled(weights, valid)
        samples, old_log_pi = flat(rollout.samples), tf.zeros_like(valid)
        return Batch(features, samples, valid, weights, targets, predictions, old_log_pi), fit

    def scaled(self, weights: Tensor, valid: Tensor) -> Tensor:
        config = self.config
        if config.weight_scaling == "raw":
            return weights
        if config.num_envs == 1 and (config.whole_episodes or config.rollout_steps == 1):
            # One step or one episode, measured against itself, would lose its message.
            moments = self.weight_moments
            moments.update(weights, valid)
            size = tf.cast(tf.sqrt(moments.variance + tf.square(moments.mean)), tf.float32)
            return tf.math.divide_no_nan(weights, size)
        if config.weight_scaling == "standardised":
            weights = centred(weights, valid)
        return tf.math.divide_no_nan(weights, root_mean_square(weights, valid))

    def rescale_critics(self, batch: Batch) -> None:
        for name, critic in self.agent.critics.items():
            critic.rescale(batch.targets[name], batch.predictions[name], batch.valid)

    def log_pi(self, features: Tensor, samples: Tensor) -> Tensor:
        return log_probability(self.agent.policy(features), samples)

    def kl(self, batch: Batch) -> Tensor:
        """How far the policy has moved from the one that collected the batch."""
        log_ratios = self.log_pi(batch.features, batch.samples) - batch.old_log_pi
        return approximate_kl(log_ratios, batch.valid)

    def spread(self, features: Tensor, valid: Tensor) -> dict[str, Tensor]:
        distribution = self.agent.policy(features)
        metrics = {"policy/entropy": masked_mean(entropy(distribution), valid)}
        if distribution.mean is not None:
            std = tf.reduce_mean(tf.exp(distribution.log_std), axis=-1)
            metrics["policy/std"] = masked_mean(std, valid)
        return metrics
