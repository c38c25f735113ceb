"""The policy and the critics that an algorithm asks for."""

from keras_pg.algorithms import ALGORITHMS
from keras_pg.backend import Tensor, keras, tf
from keras_pg.collection.environments.task import Task
from keras_pg.learning.critic import Critic
from keras_pg.policy.inference import Policy
from keras_pg.policy.network import PolicyNetwork
from keras_pg.seeding import Stream, generator
from keras_pg.settings.config import Config


class Agent:
    def __init__(self, task: Task, config: Config) -> None:
        self.task, self.activation = task, config.activation
        rng = generator(config.seed, Stream.WEIGHTS)
        self.policy = PolicyNetwork(task.observations, task.actions, config, rng)
        features = task.observations.feature_count
        inputs = {"v": features, "q": features + task.actions.gaussians + task.actions.gumbels}
        self.critics: dict[str, Critic] = {
            name: Critic(name, inputs[name], config, rng)
            for name in ALGORITHMS[config.algo].critics
        }
        networks: list[keras.Layer] = [self.policy, *self.critics.values()]
        self.variables: dict[str, keras.Variable] = {
            variable.path: variable for network in networks for variable in network.weights
        }
        self.critic_variables = [
            variable for critic in self.critics.values() for variable in critic.trainable_weights
        ]

    def critic_input(self, name: str, features: Tensor, samples: Tensor) -> Tensor:
        """V sees the state. Q also sees the action, with its choices one-hot."""
        if name == "v":
            return features
        actions = self.task.actions
        parts = [features, samples[:, : actions.gaussians]]
        if actions.categoricals:
            chosen = tf.cast(samples[:, actions.gaussians :], tf.int32)
            parts.append(
                tf.reshape(tf.one_hot(chosen, actions.most_options), (-1, actions.gumbels))
            )
        return tf.concat(parts, axis=1)

    def set_log_std_offset(self, offset: float) -> None:
        if size := self.task.actions.gaussians:
            self.policy.log_std_offset.value.assign([offset] * size, read_value=False)

    def snapshot(self, *, with_value: bool = True) -> Policy:
        """A NumPy copy of what acting needs, and of V(s) if asked."""
        wanted = ("policy", "normaliser", "v") if with_value else ("policy", "normaliser")
        weights = {
            name: variable.numpy()
            for name, variable in self.variables.items()
            if name.startswith(wanted) and "moments" not in name
        }
        return Policy(weights, self.task.observations, self.task.actions, self.activation)
