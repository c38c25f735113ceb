"""One iteration's gradient steps, over epochs and minibatches, inside a single tf.function."""

import numpy as np

from keras_pg.backend import Tensor, compiled, direct, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.learning.agent import Agent
from keras_pg.learning.descent import Descent, sweep
from keras_pg.learning.loops import for_each, in_blocks
from keras_pg.learning.losses import Batch, Learner
from keras_pg.learning.objectives import approximate_kl
from keras_pg.learning.targets import flat
from keras_pg.settings.config import Config
from keras_pg.settings.schedule import Rates

Metrics = dict[str, Tensor]

MONITORED_ROWS = 512  # the KL, entropy and std are measured on a sample this large
WORTH_TWO_CORES = 16_000  # in rows times epochs; below it, the extra XLA calls cost more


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
        steps = agent.task.horizon if config.whole_episodes else config.rollout_steps
        work = config.num_envs * steps * config.epochs
        self._staged = bool(agent.critics) and config.threads != 1 and work >= WORTH_TWO_CORES
        self._run = direct(tf.function(self.run, autograph=False, jit_compile=not self._staged))

    def __call__(
        self, rollout: Rollout, rng: np.random.Generator, rates: Rates
    ) -> dict[str, float]:
        rows = rollout.rewards.shape[0] * rollout.rewards.shape[1]
        # Shuffled in NumPy, which is many times faster at it than XLA.
        order = np.stack([rng.permutation(rows) for _ in range(self.config.epochs)], dtype=np.int32)
        noise = self.agent.task.actions.noise(rng, rows if "q" in self.agent.critics else 0)
        values = self._run(rollout, order, noise, np.array(rates, np.float32)).numpy().tolist()
        return dict(zip(self._metric_names, values, strict=True))

    def run(self, rollout: Rollout, order: Tensor, noise: Tensor, rates: Tensor) -> Tensor:
        """As XLA calls of their own, stages that write no shared variable run side by side."""
        config = self.config
        stage = compiled if self._staged else lambda function: function
        watched = order[0, :MONITORED_ROWS]
        old_log_pi, metrics = stage(self.begin)(rollout, watched, rates)

        def learn(orders: Tensor) -> Tensor:
            batch, fit = stage(self.prepare)(rollout, noise)
            policy_loss = stage(self.fit_policy)(batch._replace(old_log_pi=old_log_pi), orders)
            value_loss = stage(self.fit_critics)(batch, orders) if self.agent.critics else 0.0
            return tf.stack([policy_loss, value_loss, fit])

        # Each round computes its weights and targets afresh, then runs its share of the epochs.
        rounds = config.epochs if config.refresh_advantages else 1
        results = for_each(learn, tf.reshape(order, (rounds, config.epochs // rounds, -1)))
        metrics |= stage(self.finish)(rollout, watched, old_log_pi, results)
        self._metric_names = list(metrics)
        return tf.stack(list(metrics.values()))

    def begin(self, rollout: Rollout, watched: Tensor, rates: Tensor) -> tuple[Tensor, Metrics]:
        """log π of each step, and the policy's spread, before any gradient step."""
        self.set_rates(rates)
        self._moved_too_far.assign(False)
        features, samples, valid = self.columns(rollout)
        spread = self.learner.spread(tf.gather(features, watched), tf.gather(valid, watched))
        if self.learner.algorithm.objective == "clipped":
            return in_blocks(self.learner.log_pi, features, samples), spread
        # Only the KL needs it, and only on the watched rows.
        log_pi = self.learner.log_pi(tf.gather(features, watched), tf.gather(samples, watched))
        return tf.scatter_nd(watched[:, None], log_pi, tf.shape(valid)), spread

    def prepare(self, rollout: Rollout, noise: Tensor) -> tuple[Batch, Tensor]:
        batch, fit = self.learner.prepare(rollout, noise)
        self.learner.rescale_critics(batch)
        return batch, fit

    def fit_policy(self, batch: Batch, orders: Tensor) -> Tensor:
        return sweep(self.policy_step, batch, orders, self.config.minibatches)

    def fit_critics(self, batch: Batch, orders: Tensor) -> Tensor:
        return sweep(self.critic_step, batch, orders, self.config.critic_minibatches or 1)

    def finish(
        self, rollout: Rollout, watched: Tensor, old_log_pi: Tensor, results: Tensor
    ) -> Metrics:
        features, samples, valid = (tf.gather(part, watched) for part in self.columns(rollout))
        log_ratios = self.learner.log_pi(features, samples) - tf.gather(old_log_pi, watched)
        metrics = {
            "loss/policy": tf.reduce_mean(results[:, 0]),
            "policy/kl": approximate_kl(log_ratios, valid),
        }
        if self.agent.critics:
            metrics["loss/value"] = tf.reduce_mean(results[:, 1])
            metrics["critic/explained_variance"] = results[0, 2]
        # Last, so that collection and update saw one scale.
        self.agent.policy.observe(flat(rollout.observations), flat(rollout.valid))
        return metrics | {"finite": self.weights_are_finite()}

    def columns(self, rollout: Rollout) -> tuple[Tensor, Tensor, Tensor]:
        features = self.agent.policy.features(flat(rollout.observations))
        return features, flat(rollout.samples), flat(rollout.valid)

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

    def set_rates(self, rates: Tensor) -> None:
        *learning_rates, entropy_bonus = tf.unstack(rates)
        for descent, rate in zip(self.descents, learning_rates, strict=False):
            descent.optimizer.learning_rate.assign(rate)
        self.learner.entropy_bonus.assign(entropy_bonus)

    def weights_are_finite(self) -> Tensor:
        weights = [v for v in self.agent.variables.values() if v.dtype == "float32"]
        everything = tf.concat([tf.reshape(weight, [-1]) for weight in weights], axis=0)
        return tf.cast(tf.reduce_all(tf.math.is_finite(everything)), tf.float32)
