"""Gives each row of a batch its weight on log π, and each critic its target."""

from collections.abc import Callable, Sequence

from keras_pg.algorithms import Estimates
from keras_pg.backend import Tensor, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.learning.agent import Agent
from keras_pg.learning.batch import Batch, flat, preceded_by
from keras_pg.learning.losses import per_step
from keras_pg.learning.moments import Moments
from keras_pg.learning.objectives import centred, explained_variance, root_mean_square
from keras_pg.learning.targets import outlook, returns_of
from keras_pg.settings.schedule import Dials


class Weighing:
    """The critics of all `agents` are rescaled to the targets, which the first one computes."""

    def __init__(
        self, agents: Sequence[Agent], moments: Moments, dials: Callable[[], Dials]
    ) -> None:
        self.agents, self.moments, self.dials = agents, moments, dials
        self.network, self.settings = agents[0].network, agents[0].settings

    def __call__(
        self, rollout: Rollout, batch: Batch, noise: Tensor
    ) -> tuple[Tensor, dict[str, Tensor], dict[str, Tensor], Tensor]:
        """Weights, targets, the critics' memory before each row, and the first one's fit."""
        settings, dials, valid = self.settings, self.dials(), batch.valid

        def returns(next_values: Tensor) -> Tensor:
            return flat(returns_of(rollout, next_values, settings, dials.gamma, dials.gae_lambda))

        values, targets, cells = {}, {}, {}
        for role in self.network.blueprint.critics:
            values[role], ahead, states = outlook(
                self.network, role, rollout, batch, noise, settings
            )
            targets[role] = returns(ahead)
            if batch.cells:
                cells[role] = preceded_by(batch.cells[role], states)
        for agent in self.agents if settings.normalise_values else ():
            for role, scale in agent.scales.items():
                scale.follow(targets[role], values[role], valid)
        if targets:
            role = settings.algorithm.critics[0]
            gains = targets[role]
            fit = explained_variance(targets=gains, predictions=values[role], valid=valid)
        else:
            gains, fit = returns(tf.zeros_like(rollout.rewards)), tf.zeros(())
        weights = per_step(settings.algorithm.weight, Estimates(gains, **values), "weight")
        weights = tf.where(valid > 0, weights, 0.0)  # a user's formula may make NaN of padding
        return self.scaled(weights, valid, rollout.valid.shape), targets, cells, fit

    def scaled(self, weights: Tensor, valid: Tensor, shape: Sequence[int]) -> Tensor:
        settings, (steps, count) = self.settings, shape
        if settings.weight_scaling == "raw":
            return weights
        if count == 1 and (settings.whole_episodes or steps == 1):
            # One step or one episode, measured against itself, would lose its message.
            self.moments.update(weights, valid)
            size = tf.sqrt(self.moments.variance + tf.square(self.moments.mean))
            return tf.math.divide_no_nan(weights, tf.cast(size, tf.float32))
        if settings.weight_scaling == "standardised":
            weights = centred(weights, valid)
        return tf.math.divide_no_nan(weights, root_mean_square(weights, valid))
