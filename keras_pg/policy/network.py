"""The forward pass of the policy and the critics, for training, the actors and the export alike.

observation → features → encoder → hidden layer → memory → hidden layers → heads
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from keras_pg.policy import numpy_ops
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.heads import Distribution, GaussianHead, Mixed
from keras_pg.policy.layers import (
    GATES,
    Layer,
    LayerPlan,
    activate,
    convolution,
    dense,
    gru,
    rms_norm,
)
from keras_pg.policy.numpy_ops import Array, Ops
from keras_pg.policy.observations import Inputs

# Like `Inputs`, with "numbers" as a layer reads them, and with memory the "previous" action.
Features = dict[str, Array]


class Memory(NamedTuple):
    """Where B cells stand. With `first` [L, B], the rows are L steps of them, time-major."""

    state: Array  # [B, memory size]
    first: Array = None  # 1 where an episode begins, and the cell with it


class Network:
    """`layers` are Keras layers in training. If left out, they are made from `weights`."""

    def __init__(
        self,
        blueprint: Blueprint,
        xp: Ops,
        weights: Mapping[str, Array],
        layers: Mapping[str, Callable[..., Array]] | None = None,
    ) -> None:
        self.blueprint, self.xp, self.weights = blueprint, xp, weights
        self.layers = self._bound_layers() if layers is None else layers
        self._shift, self._scale = weights.get("normaliser/shift"), weights.get("normaliser/scale")
        self._log_std: Array = None

    def act(self, inputs: Inputs, state: Array, noise: Array) -> tuple[Array, Array]:
        """One step's samples (the mode, without noise), and the state to bring to the next."""
        xp, size = self.xp, self.blueprint.memory_size
        if not size:
            return self.distribution(self.features(inputs))[0].sample(xp, noise), state
        features = self.features(inputs, state[:, size:])
        distribution, cell = self.distribution(features, Memory(state[:, :size]))
        samples = distribution.sample(xp, noise)
        return samples, xp.concatenate([cell, self.as_previous(samples)], -1)

    def as_previous(self, samples: Array) -> Array:
        return self.xp.clip(self.blueprint.actions.as_input(self.xp, samples), -1.0, 1.0)

    def features(self, inputs: Inputs, previous: Array = None) -> Features:
        numbers = self.blueprint.observations.features(self.xp, inputs, self._shift, self._scale)
        features = {**inputs, "numbers": numbers}
        return features if previous is None else features | {"previous": previous}

    def encode(self, features: Features) -> Features:
        """The work that the policy and the critics share. Doing it again changes nothing."""
        pictures = self.blueprint.observations.pictures.values()
        if not any(picture.name in features for picture in pictures):
            return features
        xp, rest, shown = self.xp, dict(features), {}
        for picture in pictures:
            shift, scale = (self.weights[f"{picture.name}/{name}"] for name in ("shift", "scale"))
            shown[picture.name] = picture.standardised(xp, rest.pop(picture.name), shift, scale)
        if self.blueprint.user_features:
            return rest | {"numbers": self.layers["shared_network"](rest["numbers"], shown)}
        parts = [rest["numbers"]] if self.blueprint.observations.feature_count else []
        for name, (*convolutions, last) in self.blueprint.encoders.items():
            maps = self._rectified(convolutions, shown[name])
            parts.append(self._rectified([last], xp.reshape(maps, (-1, last.kernel[0]))))
        return rest | {"numbers": xp.concatenate(parts, -1)}

    def distribution(
        self, features: Features, memory: Memory | None = None
    ) -> tuple[Distribution, Array]:
        """π(·|s), and the cell's state after each row."""
        hidden, states = self.trunk("policy", features, memory)
        mask, heads = features.get("mask"), self.blueprint.actions.heads
        parts: Any = [head(self.xp, self, hidden, mask) for head in heads]
        return parts[0] if len(parts) == 1 else Mixed(*parts), states

    def standardised_value(self, role: str, hidden: Array, samples: Array = None) -> Array:
        """A critic's answer from what it has `remembered`. Q also sees the action."""
        if role == "q":
            action = self.blueprint.actions.as_input(self.xp, samples)
            hidden = self.xp.concatenate([hidden, action], -1)
        hidden = self._stack(self.blueprint.trunks[role].after, hidden)
        return self.layers[f"{role}_output"](hidden)[:, 0]

    def value(self, role: str, hidden: Array, samples: Array = None) -> Array:
        """The same, in the environment's own reward units."""
        scale, shift = self.weights[f"{role}/scale"], self.weights[f"{role}/shift"]
        return self.standardised_value(role, hidden, samples) * scale + shift

    def state_value(self, inputs: Inputs) -> Array:
        """V(s), where there is no memory."""
        return self.value("v", self.remembered("v", self.features(inputs))[0])

    def trunk(self, role: str, features: Features, memory: Memory | None) -> tuple[Array, Array]:
        hidden, states = self.remembered(role, features, memory)
        return self._stack(self.blueprint.trunks[role].after, hidden), states

    def remembered(
        self, role: str, features: Features, memory: Memory | None = None
    ) -> tuple[Array, Array]:
        """What a role knows of each row, the past included, and its cell's state after each."""
        blueprint, xp = self.blueprint, self.xp
        if blueprint.observations.pictures:
            hidden = self.encode(features)["numbers"]
        elif blueprint.user_features:
            hidden = self.layers[f"{role}_network"](features["numbers"], {})
        else:
            hidden = features["numbers"]
        if memory is None:
            return hidden, None
        before, cell, *_ = blueprint.trunks[role]
        hidden = xp.concatenate([hidden, features["previous"]], -1)
        hidden = self._stack(before, hidden)
        states = self._recur([self.layers[plan.name] for plan in cell], hidden, memory)
        return xp.concatenate([hidden, states], -1), states

    def constant_log_std(self) -> Array:
        if self._log_std is None or self.xp is not numpy_ops:  # only arrays stay as they are
            learned = self.weights.get("policy/log_std", 0.0)
            self._log_std = GaussianHead.log_std(self.xp, self.weights, learned)
        return self._log_std

    def _recur(self, layers: list[Layer], hidden: Array, memory: Memory) -> Array:
        shown, recurrent = [layer(hidden) for layer in layers[: len(GATES)]], layers[len(GATES) :]
        if memory.first is None:
            return gru(self.xp, shown, [layer(memory.state) for layer in recurrent], memory.state)
        from keras_pg.policy.through_time import unroll  # only training needs TensorFlow

        return unroll(partial(gru, self.xp), recurrent, shown, *memory)

    def _stack(self, plans: list[LayerPlan], hidden: Array) -> Array:
        for plan in plans:
            hidden = self.layers[plan.name](hidden)
            if self.blueprint.normalised_layers:
                hidden = rms_norm(self.xp, hidden)
            hidden = activate(self.xp, self.blueprint.activation, hidden)
        return hidden

    def _rectified(self, plans: list[LayerPlan], maps: Array) -> Array:
        for plan in plans:
            maps = activate(self.xp, "relu", self.layers[plan.name](maps))
        return maps

    def _bound_layers(self) -> dict[str, Callable[..., Array]]:
        layers: dict[str, Callable[..., Array]] = {}
        for name, _, _, stride in self.blueprint.layers():
            own = self.xp, self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"]
            layers[name] = partial(convolution, *own, stride) if stride else partial(dense, *own)
        if self.blueprint.user_features:
            from keras_pg.policy.user_graph import bound_graphs  # only this needs TensorFlow

            layers |= bound_graphs(self.blueprint, self.xp, self.weights)
        return layers
