"""The policy gradient, E[weight · ∇ log π(a|s)], and the critics' regression."""

from collections.abc import Callable, Sequence
from typing import Any

from keras_pg.algorithms import Terms
from keras_pg.backend import Tensor, keras, tf
from keras_pg.errors import UsageError
from keras_pg.learning.agent import Agent
from keras_pg.learning.batch import Batch
from keras_pg.learning.objectives import clipped_surrogate, masked_mean, probability_ratios
from keras_pg.learning.shapes import require_alike
from keras_pg.policy import tensor_ops
from keras_pg.policy.heads import Distribution
from keras_pg.settings.schedule import Dials


class Losses:
    """`update.py` decides the order in which they are descended."""

    def __init__(self, agent: Agent, dials: Callable[[], Dials]) -> None:
        self.agent, self.network, self.settings, self.dials = (
            agent,
            agent.network,
            agent.settings,
            dials,
        )

    @staticmethod
    def gradients(
        loss_of: Callable[[Batch], Tensor], variables: Sequence[keras.Variable], batch: Batch
    ) -> tuple[Tensor, list[Tensor]]:
        with tf.GradientTape() as tape:
            loss = loss_of(batch)
            penalties = [v.regularizer(v) for v in variables if v.regularizer]  # a user's network's
        sources = [variable.value for variable in variables]
        return loss, tape.gradient([loss, *penalties], sources, unconnected_gradients="zero")

    def policy(self, batch: Batch) -> Tensor:
        settings, kind = self.settings, self.settings.algorithm.objective
        distribution = self.distribution(batch)
        log_pi = distribution.log_probability(tensor_ops, batch.samples)
        require_alike(1, log_pi=log_pi, weights=batch.weights, valid=batch.valid)
        if kind == "log-likelihood":
            objective = log_pi * batch.weights  # with a baseline: log π(a|s) · (G − V(s))
        elif kind == "ratio":
            objective = probability_ratios(log_pi - batch.old_log_pi) * batch.weights
        elif kind == "clipped":
            objective = clipped_surrogate(
                log_ratios=log_pi - batch.old_log_pi,
                weights=batch.weights,
                clip_range=self.dials().clip_range,
            )
        else:
            objective = per_step(kind, Terms(log_pi, batch.old_log_pi, batch.weights), "objective")
        if settings.entropy_bonus or settings.final_entropy_bonus:
            objective += self.dials().entropy_bonus * distribution.entropy(tensor_ops)
        if settings.whole_episodes:
            # A sum per episode: dividing by the steps would give short episodes more say.
            episodes = settings.num_envs / settings.minibatches
            return -tf.reduce_sum(objective * batch.valid) / episodes
        return -masked_mean(objective, batch.valid)

    def critics(self, batch: Batch) -> Tensor:
        """½ (V(s) − G)², and the same for Q, in standardised units."""
        losses = []
        for role, scale in self.agent.scales.items():
            known, _ = self.network.remembered(role, batch.features, batch.memory(role))
            values = self.network.standardised_value(role, known, batch.samples)
            require_alike(1, values=values, targets=batch.targets[role])
            errors = values - scale.standardised(batch.targets[role])
            losses.append(0.5 * masked_mean(tf.square(errors), batch.valid))
        return tf.add_n(losses)

    def joint(self, batch: Batch) -> Tensor:
        """Both, on one pass through the encoder that they share."""
        batch = batch._replace(features=self.network.encode(batch.features))
        return tf.stack([self.policy(batch), self.critics(batch)])

    def distribution(self, batch: Batch) -> Distribution:
        return self.network.distribution(batch.features, batch.memory("policy"))[0]


def per_step(function: Callable[[Any], Tensor], steps: Any, name: str) -> Tensor:
    """Calls a function of an algorithm's row, which may be the user's."""
    try:
        result = tf.cast(function(steps), tf.float32)
    except (TypeError, ValueError) as error:
        if missing := [field for field, value in steps._asdict().items() if value is None]:
            raise UsageError(
                f"The algorithm's {name} failed, with {' and '.join(missing)} not among its "
                f"critics: {error}"
            ) from error
        raise
    if result.shape != steps[0].shape:
        raise UsageError(
            f"The algorithm's {name} has shape {result.shape}. Return a value for each step, "
            f"{steps[0].shape}: keras-pg takes the mean."
        )
    return result
