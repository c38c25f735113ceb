"""The variables of the policy and its critics, and the one network that reads them."""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.critic import TargetScale
from keras_pg.learning.keras_layers import build_layer
from keras_pg.learning.user_network import UserNetwork
from keras_pg.policy import tensor_ops
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.policy.network import Network
from keras_pg.policy.user_graph import GRAPH
from keras_pg.seeding import Stream, generator
from keras_pg.settings.config import Settings
from keras_pg.traced import Traced

Variables = dict[str, keras.Variable]


class Agent:
    """`parts` has the variables that the policy acts on, and those of each critic.

    Their order is that of the optimisers' saved moments, and so is part of the format.
    """

    def __init__(self, blueprint: Blueprint, settings: Settings, device: str = "CPU:0") -> None:
        self.blueprint, self.settings, self.device = blueprint, settings, device
        self.parts: dict[str, Variables] = {role: {} for role in ("policy", *blueprint.critics)}
        self.layers: dict[str, Any] = {}
        self.scales: dict[str, TargetScale] = {}
        self.constants: Arrays = {}
        rng = generator(settings.seed, Stream.WEIGHTS)
        with tf.device(device):
            if settings.network is not None:
                self._add_user_networks(int(rng.integers(2**31)))
            self._add_policy(rng)
            for role in blueprint.critics:
                self._add_critic(role, rng)
        self.variables = {name: v for part in self.parts.values() for name, v in part.items()}
        self.variables |= {
            variable.path: variable for s in self.scales.values() for variable in s.moments.weights
        }
        values = {name: variable.value for name, variable in self.variables.items()}
        self.network = Network(self.blueprint, tensor_ops, values, self.layers)

    @property
    def supports_xla(self) -> bool:
        own = [layer for layer in self.layers.values() if isinstance(layer, UserNetwork)]
        return all(part.supports_jit for user in own for part in user.layer._flatten_layers())

    def trainable(self, *roles: str) -> list[keras.Variable]:
        return [v for role in roles for v in self.parts[role].values() if v.trainable]

    def assign(self, arrays: Mapping[str, Any]) -> None:
        for name, array in arrays.items():
            self.variables[name].value.assign(array, read_value=False)

    def set_log_std_offset(self, offset: float) -> None:
        if size := self.blueprint.actions.gaussians:
            self._write_offset(np.full(size, offset, np.float32))

    def acting_weights(self) -> Arrays:
        weights: Arrays = self._read_acting()
        return weights | self.constants

    def snapshot(self) -> Policy:
        """A NumPy copy of what acting needs, and of V(s) where one observation decides it."""
        critics = ("v",) if "v" in self.parts and not self.blueprint.memory_size else ()
        return Policy(
            dataclasses.replace(self.blueprint, critics=critics), self._arrays("policy", *critics)
        )

    @contextmanager
    def acting_as(self, policy: Policy) -> Iterator[None]:
        own = self.acting_weights()
        other = [n for n in self.parts["policy"] if not np.array_equal(own[n], policy.weights[n])]
        self.assign({name: policy.weights[name] for name in other})
        try:
            yield
        finally:
            self.assign({name: own[name] for name in other})

    def traced(
        self, function: Any, key: Hashable, others: Iterable[tf.Variable] = (), inline: bool = True
    ) -> Traced:
        """`key` says what `function` is, apart from the settings and the architecture."""
        settings = self.settings.graph_key()
        shared = (key, settings, self.blueprint.to_json()) if key and settings else None
        own = [variable.value for variable in self.variables.values()]
        return Traced(function, [*own, *others], shared, self.device, inline)

    @cached_property
    def _read_acting(self) -> Traced:
        """One call for all the variables costs what reading two of them does."""
        values = {name: variable.value for name, variable in self.parts["policy"].items()}
        read = tf.function(lambda: tf.nest.map_structure(tf.identity, values), autograph=False)
        return self.traced(read, "read")

    @cached_property
    def _write_offset(self) -> Traced:
        """An eager assignment would take three times as long, in every iteration."""

        @tf.function(autograph=False)
        def write(offset: Tensor) -> None:
            self.assign({"policy/log_std_offset": offset})

        return self.traced(write, "offset")

    def _arrays(self, *roles: str) -> Arrays:
        named = (item for role in roles for item in self.parts[role].items())
        return {name: variable.value.numpy() for name, variable in named} | self.constants

    def _add_policy(self, rng: np.random.Generator) -> None:
        blueprint, own = self.blueprint, self.parts["policy"]

        def add(name: str, size: int, start: float, trainable: bool = False) -> None:
            own[name] = keras.Variable(np.full(size, start), dtype="float32", trainable=trainable)

        if size := blueprint.actions.gaussians:
            if blueprint.std == "parameter":
                add("policy/log_std", size, 0, trainable=True)
            add("policy/log_std_offset", size, math.log(self.settings.initial_std))
        if blueprint.normalised and (size := blueprint.observations.reals):
            add("normaliser/shift", size, 0)
            add("normaliser/scale", size, 0)
        for index, picture in blueprint.observations.pictures.items():
            leaf = blueprint.observations.parts[index][1]
            add(f"{picture.name}/shift", picture.channels, float(leaf.low[0]))
            add(f"{picture.name}/scale", picture.channels, 1 / leaf.span)
        self._add_layers("policy", "encoder", rng)
        self._add_layers("policy", "policy", rng)

    def _add_critic(self, role: str, rng: np.random.Generator) -> None:
        self._add_layers(role, role, rng)
        # With zero biases too, an average state would reach the head as zeros, and barely learn.
        for plan in self.blueprint.trunks[role].after[-1:]:
            self.layers[plan.name].bias.assign(rng.uniform(-0.5, 0.5, plan.kernel[-1]))
        scale = self.scales[role] = TargetScale(role, self.layers[f"{role}_output"])
        self.parts[role] |= {f"{role}/shift": scale.shift, f"{role}/scale": scale.scale}

    def _add_layers(self, role: str, owner: str, rng: np.random.Generator) -> None:
        for plan in self.blueprint.layers(owner):
            layer = self.layers[plan.name] = build_layer(plan, self.settings.input_gain, rng)
            self.parts[role] |= {f"{plan.name}/{v.name}": v for v in layer.weights}

    def _add_user_networks(self, seed: int) -> None:
        shared, observations = self.blueprint.shares_encoder, self.blueprint.observations
        for role in ["policy"] if shared else self.parts:
            name = "shared_network" if shared else f"{role}_network"
            network = self.layers[name] = UserNetwork(self.settings.network, observations, seed)
            self.parts[role] |= {f"{name}/{i:04d}": v for i, v in enumerate(network.variables)}
        self.constants[GRAPH] = network.graph()
        self.blueprint = dataclasses.replace(self.blueprint, user_features=network.width)
