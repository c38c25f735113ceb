"""The kinds of simulator that can be trained on."""

from typing import Any, Literal

import gymnasium as gym

from keras_pg.errors import UsageError

Kind = Literal["single", "vector", "parallel"]


def kind_of(cls: type, name: str) -> Kind:
    # By name, since PettingZoo is an extra.
    zoo = {base.__name__ for base in cls.__mro__ if base.__module__.startswith("pettingzoo")}
    if issubclass(cls, gym.vector.VectorEnv):  # first, since EnvPool's are an Env as well
        return "vector"
    if issubclass(cls, gym.Env):
        return "single"
    if "ParallelEnv" in zoo:
        return "parallel"
    if "AECEnv" in zoo:
        raise UsageError(
            f"{name} is turn-based, and keras-pg steps all agents at once. Give its parallel_env "
            "if it has one, or a Gymnasium environment in which the other players are built in."
        )
    raise UsageError(
        f"{name} gives a {cls.__module__}.{cls.__name__}. Derive its class from gymnasium.Env, "
        "gymnasium.vector.VectorEnv or pettingzoo.ParallelEnv."
    )


def is_environment(value: Any) -> bool:
    return hasattr(value, "reset") and not isinstance(value, type)
