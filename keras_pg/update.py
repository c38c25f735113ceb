"""One iteration's gradient steps, over epochs and minibatches, as a single compiled call."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from keras_pg.backend import Tensor, compiled, keras, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.config import Config
from keras_pg.equations.objectives import approximate_kl
from keras_pg.learner import Batch, Learner
from keras_pg.networks.agent import Agent
from keras_pg.targets import flat

MONITORED_ROWS = 512  # the KL, entropy and std are measured on a sample this large


class Descent:
    """An optimiser with the variables that it moves.

    It sees them as one vector, because XLA compiles and launches a few kernels for each variable.
    """

    def __init__(self, name: str, variables: Sequence[keras.Variable], config: Config) -> None:
        self.variables, self.max_norm = variables, config.max_gradient_norm
        self.sizes = [math.prod(variable.shape) for variable in variables]
        self.move = keras.Variable("zeros", (sum(self.sizes),), "float32", name="move")
        kind = keras.optimizers.Adam if config.optimizer == "adam" else keras.optimizers.SGD
        self.optimizer = kind(name=f"{name}_optimizer")
        self.optimizer.build([self.move])

    def apply(self, gradients: list[Tensor]) -> None:
        gradient = tf.concat([tf.reshape(part, [-1]) for part in gradients], axis=0)
        if self.max_norm:
            gradient *= self.max_norm / tf.maximum(tf.norm(gradient), self.max_norm)
        self.move.assign(tf.zeros_like(gradient))
        self.optimizer.apply([gradient], [self.move])
        for variable, move in zip(self.variables, tf.split(self.move, self.sizes), strict=True):
            variable.assign_add(tf.reshape(move, variable.shape))


class Update:
    def __init__(self, agent: Agent, config: Config) -> None:
        self.agent, self.config, self.learner = agent, config, Learner(agent, config)
        self.policy = Descent("policy", agent.policy.trainable_weights, config)
        self.descents = [self.policy]
        if agent.critics:
            self.critic = Descent("critic", agent.critic_variables, config)
            self.descents.append(self.critic)
        owners = self.learner.weight_moments, *(descent.optimizer for descent in self.descents)
        self.variables = {v.path: v for owner in owners for v in owner.variables}
        self._moved_too_far = tf.Variable(False, trainable=False)
        self._metric_names: list[str] = []
        self._run = compiled(self.run)

    def __call__(self, rollout: Rollout, rng: np.random.Generator, rate: float) -> dict[str, float]:
        """Learns from a rollout at this share of the initial learning rates."""
        rows = rollout.rewards.shape[0] * rollout.rewards.shape[1]
        # Shuffled in NumPy, which is many times faster at it than XLA.
        order = np.stack([rng.permutation(rows) for _ in range(self.config.epochs)], dtype=np.int32)
        noise = self.agent.task.actions.noise(rng, rows if "q" in self.agent.critics else 0)
        arguments = rollout, order, noise, self.rates(rate)
        values = self._run(*arguments).numpy().tolist()
        return dict(zip(self._metric_names, values, strict=True))

    def run(self, rollout: Rollout, order: Tensor, noise: Tensor, rates: Tensor) -> Tensor:
        config, learner, policy = self.config, self.learner, self.agent.policy
        self.set_rates(rates)
        observations, samples, valid = map(
            flat, (rollout.observations, rollout.samples, rollout.valid)
        )
        features = policy.features(observations)
        watched = [
            tf.gather(column, order[0, :MONITORED_ROWS]) for column in (features, samples, valid)
        ]
        metrics = learner.spread(watched[0], watched[2])
        watched_log_pi = learner.log_pi(*watched[:2])
        clipped = learner.algorithm.objective == "clipped"
        old_log_pi = learner.log_pi(features, samples) if clipped else tf.zeros_like(valid)
        self._moved_too_far.assign(False)

        def learn(orders: Tensor) -> Tensor:
            batch, fit = learner.prepare(rollout, noise, old_log_pi)
            learner.rescale_critics(batch)
            losses = [sweep(self.policy_step, batch, orders, config.minibatches), 0.0]
            if self.agent.critics:
                losses[1] = sweep(self.critic_step, batch, orders, config.critic_minibatches or 1)
            return tf.stack([*losses, fit])

        # Each round computes its weights and targets afresh, then runs its share of the epochs.
        rounds = config.epochs if config.refresh_advantages else 1
        results = for_each(learn, tf.reshape(order, (rounds, config.epochs // rounds, -1)))
        metrics["loss/policy"] = tf.reduce_mean(results[:, 0])
        if self.agent.critics:
            metrics["loss/value"] = tf.reduce_mean(results[:, 1])
            metrics["critic/explained_variance"] = results[0, 2]
        log_ratios = learner.log_pi(*watched[:2]) - watched_log_pi
        metrics["policy/kl"] = approximate_kl(log_ratios, watched[2])
        policy.observe(observations, valid)  # last, so that collection and update saw one scale
        metrics["finite"] = self.weights_are_finite()
        self._metric_names = list(metrics)
        return tf.stack(list(metrics.values()))

    def policy_step(self, batch: Batch) -> Tensor:
        def step() -> Tensor:
            variables = self.policy.variables
            loss, gradients = self.learner.gradients(self.learner.policy_loss, variables, batch)
            self.policy.apply(gradients)
            return loss

        if not (self.config.target_kl and self.learner.algorithm.objective == "clipped"):
            return step()
        too_far = self._moved_too_far | (self.learner.kl(batch) > self.config.target_kl)
        self._moved_too_far.assign(too_far)
        return tf.cond(too_far, lambda: 0.0, step)

    def critic_step(self, batch: Batch) -> Tensor:
        variables = self.critic.variables
        loss, gradients = self.learner.gradients(self.learner.critic_loss, variables, batch)
        self.critic.apply(gradients)
        return loss

    def rates(self, share: float) -> np.ndarray:
        initial = self.config.learning_rate, self.config.critic_learning_rate
        return np.multiply(share, initial, dtype=np.float32)

    def set_rates(self, rates: Tensor) -> None:
        for index, descent in enumerate(self.descents):
            descent.optimizer.learning_rate.assign(rates[index])

    def weights_are_finite(self) -> Tensor:
        weights = [v for v in self.agent.variables.values() if v.dtype == "float32"]
        everything = tf.concat([tf.reshape(weight, [-1]) for weight in weights], axis=0)
        return tf.cast(tf.reduce_all(tf.math.is_finite(everything)), tf.float32)


def sweep(
    step: Callable[[Batch], Tensor], batch: Batch, orders: Tensor, minibatches: int
) -> Tensor:
    """Takes a step per minibatch of each shuffled order [epochs, rows]; gives the mean loss."""
    epochs, rows = orders.shape
    minibatches = min(minibatches, rows)
    if minibatches == 1:
        return tf.reduce_mean(for_each(lambda _: step(batch), orders))
    size = rows // minibatches
    indices = tf.reshape(orders[:, : minibatches * size], (epochs * minibatches, size))
    return tf.reduce_mean(for_each(lambda chosen: step(batch.rows(chosen)), indices))


def for_each(function: Callable[[Tensor], Tensor], items: Tensor) -> Tensor:
    """A loop inside the graph, traced once however many items there are."""
    if items.shape[0] == 1:
        return function(items[0])[None]
    return tf.map_fn(function, items, parallel_iterations=1, fn_output_signature=tf.float32)
