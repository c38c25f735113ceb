"""Twins: an environment's physics in TensorFlow ops, so that XLA can compile whole rollouts."""

import importlib
from contextlib import closing
from typing import Any, Protocol

from keras_pg.collection.environments.source import Source
from keras_pg.collection.environments.wrappers import UNSEEN, wrappers_of
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import Arrays
from keras_pg.policy.network import Network
from keras_pg.policy.numpy_ops import Array


class Trainable(Protocol):
    """What collection needs of the agent: a twin acts on its variables, an actor on a copy."""

    blueprint: Blueprint
    network: Network

    def acting_weights(self) -> Arrays: ...

    def traced(self, function: Any, key: Any) -> Any: ...


class Twin(Protocol):
    """A state is one float32 tensor, [environments, anything]. Resets and time limits are ours.

    Each `seed` is for TensorFlow's `stateless_` random functions.
    """

    def reset(self, count: int, seed: Array) -> Array:
        """`count` start states."""

    def step(self, state: Array, action: Array, seed: Array) -> tuple[Array, Array, Array]:
        """The next states, the rewards and the terminations, for a batch of legal actions."""

    def observe(self, state: Array) -> Array:
        """A batch of observations."""


# id: the module here that is its twin, and the class that the twin copies
STOCK_TWINS = {
    "Acrobot-v1": ("acrobot", "AcrobotEnv"),
    "CartPole-v1": ("cart_pole", "CartPoleEnv"),
    "MountainCar-v0": ("mountain_car", "MountainCarEnv"),
    "MountainCarContinuous-v0": ("mountain_car_continuous", "Continuous_MountainCarEnv"),
    "Pendulum-v1": ("pendulum", "PendulumEnv"),
}


def why_no_twin(source: Source, env: Any, takes_mask: bool) -> str | None:
    """None only if a twin has exactly this environment's physics."""
    for wrapper in wrappers_of(env):
        if type(wrapper) not in UNSEEN:
            return f"it is wrapped in {type(wrapper).__name__}"
    env = env.unwrapped
    # Not inherited, since a subclass may have changed the physics.
    if "compiled_twin" in vars(type(env)):
        if takes_mask and not hasattr(env.compiled_twin(), "action_masks"):
            return "it offers a mask, and its twin has no action_masks(state)"
        return None
    if source.stock_id not in STOCK_TWINS or type(env).__name__ != STOCK_TWINS[source.stock_id][1]:
        return f"only {', '.join(STOCK_TWINS)} and classes that define compiled_twin() have one"
    if changed := sorted(env.spec.kwargs if env.spec else ()):
        return f"the twin does not take {', '.join(changed)}"
    return None


def load_twin(source: Source) -> Twin:
    twin: Twin
    if source.stock_id in STOCK_TWINS:
        twin = importlib.import_module(f"{__name__}.{STOCK_TWINS[source.stock_id][0]}")
        return twin
    with closing(source.make()) as env:
        twin = env.get_wrapper_attr("compiled_twin")()
    return twin
