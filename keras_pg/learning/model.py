"""The policy as a keras.Model, for `summary()` and for Keras code of the user's."""

from typing import Any

from keras_pg.backend import keras, tf
from keras_pg.learning.agent import Agent
from keras_pg.policy import spaces, tensor_ops


class PolicyModel(keras.Model):
    """From raw observations to the most likely actions, and with memory the next state."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(name="policy")
        own = {name.partition("/")[0] for name in agent.parts["policy"]}
        self.parts = [getattr(part, "layer", part) for n, part in agent.layers.items() if n in own]
        self.others = [
            v for name, v in agent.parts["policy"].items() if name.split("/")[0] not in agent.layers
        ]
        self.network, encoding = agent.network, agent.blueprint.observations
        trial = spaces.map_leaves(
            lambda leaf: tf.zeros((1, *leaf.shape), leaf.dtype), encoding.tree
        )
        self(trial, allowed=tf.ones((1, encoding.mask.size)) if encoding.mask else None)

    def call(self, observation: Any, state: Any = None, allowed: Any = None) -> Any:
        blueprint = self.network.blueprint
        inputs = blueprint.observations.from_tensors(tensor_ops, observation, allowed)
        if state is None:
            state = tf.zeros((tf.shape(inputs["numbers"])[0], blueprint.state_size))
        samples, state = self.network.act(inputs, state, None)
        actions = blueprint.actions.decode(tensor_ops, samples)
        return (actions, state) if blueprint.memory_size else actions
