"""π(a|s): one trunk, with separate heads for the mean, the std and the logits."""

import math

import numpy as np

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.keras_layers import Dense, Trunk
from keras_pg.learning.normaliser import Normaliser
from keras_pg.policy import tensor_ops
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.distributions import MAX_LOG_STD, MIN_LOG_STD, Distribution, damped
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.settings.config import Config


class PolicyNetwork(keras.layers.Layer):
    """The heads start at zero, so the first rollout is on-policy under any normalisation."""

    def __init__(
        self,
        observations: ObservationEncoding,
        actions: ActionEncoding,
        config: Config,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(name="policy", dtype="float32")
        self.observations, self.actions, self.std_mode = observations, actions, config.std
        normalised = config.normalise_observations and observations.reals
        self.normaliser = Normaliser(observations.reals) if normalised else None
        self.trunk = Trunk("policy", observations.feature_count, config.hidden_sizes, config, rng)
        if size := actions.gaussians:
            self.mean_head = Dense("policy_mean", self.trunk.width, size)
            if config.std == "network":
                self.std_head = Dense("policy_std", self.trunk.width, size)
            elif config.std == "parameter":
                self.log_std = self.add_weight((size,), "zeros", name="log_std")
            start = keras.initializers.Constant(math.log(config.initial_std))
            self.log_std_offset = self.add_weight(
                (size,), start, name="log_std_offset", trainable=False
            )
        if actions.categoricals:
            self.logits_head = Dense("policy_logits", self.trunk.width, actions.gumbels)
        self.built = True

    def features(self, rows: Tensor) -> Tensor:
        """The input of this network and of the critics."""
        if self.normaliser is None:
            return self.observations.features(rows, None, None, tensor_ops)
        shift, scale = self.normaliser.shift, self.normaliser.scale
        return self.observations.features(rows, shift, scale, tensor_ops)

    def call(self, features: Tensor) -> Distribution:
        hidden = self.trunk(features)
        mean = log_std = logits = None
        if self.actions.gaussians:
            mean = self.mean_head(hidden)
            log_std = self.log_std_offset
            if self.std_mode == "network":
                log_std = self.std_head(damped(hidden)) + log_std
            elif self.std_mode == "parameter":
                log_std = self.log_std + log_std
            log_std = tf.clip_by_value(log_std, MIN_LOG_STD, MAX_LOG_STD)
        if self.actions.categoricals:
            logits = self.actions.logits(self.logits_head(hidden), tensor_ops)
        return Distribution(mean, log_std, logits)

    def observe(self, rows: Tensor, valid: Tensor) -> None:
        """Adds observations to the normaliser's statistics."""
        if self.normaliser is not None:
            self.normaliser.update(rows[:, : self.observations.reals], valid)
