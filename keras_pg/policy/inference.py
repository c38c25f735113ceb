"""A policy as plain arrays: what `keras_pg.load` gives, and what actors and evaluation hold."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from keras_pg.policy import numpy_ops
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.network import Network

Arrays = dict[str, np.ndarray]
Seed = int | np.random.Generator | None

FEW_ROWS = 32  # up to which what is added to each row is kept once for each


def call_to_use(blueprint: Blueprint, drawn: bool = False) -> str:
    arguments = ["observation", *["state"] * bool(blueprint.memory_size), *["seed"] * drawn]
    arguments += ["mask"] * blueprint.observations.takes_mask
    if blueprint.memory_size:
        return (
            f"action, state = policy.{'sample_step' if drawn else 'step'}({', '.join(arguments)})"
        )
    return f"action = policy.{'sample' if drawn else 'act'}({', '.join(arguments)})"


def needs_state(blueprint: Blueprint, drawn: bool = False) -> str:
    return (
        "This policy has memory. Begin each episode with state = policy.initial_state(), and "
        f"call: {call_to_use(blueprint, drawn)}"
    )


def needs_mask(blueprint: Blueprint, drawn: bool = False) -> str:
    mask = blueprint.observations.mask
    origin, call = mask and mask.origin, call_to_use(blueprint, drawn)
    return f"This policy needs the mask from {origin}. Call: {call}"


class Policy:
    """Each call takes one observation or a batch, and gives legal actions in the same form."""

    def __init__(self, blueprint: Blueprint, weights: Mapping[str, np.ndarray]) -> None:
        self.blueprint, self.weights = blueprint, dict(weights)
        self.observations, self.actions = blueprint.observations, blueprint.actions
        self._networks: dict[int, Network] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.blueprint, self.weights)

    @cached_property
    def network(self) -> Network:
        return self.network_for(1)

    def network_for(self, count: int) -> Network:
        """For batches of `count` rows, or with 1 of any size. NumPy is slow to broadcast."""
        count = count if count <= FEW_ROWS else 1
        if count not in self._networks:
            biases = (f"{layer.name}/bias" for layer in self.blueprint.layers() if not layer.stride)
            rows = {
                name: self.weights[name][None].repeat(count, axis=0)
                for name in ("normaliser/shift", "normaliser/scale", *biases)
                if name in self.weights
            }
            self._networks[count] = Network(self.blueprint, numpy_ops, self.weights | rows)
        return self._networks[count]

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The most likely action."""
        return self._step(observation, None, mask, False, None)[0]

    __call__ = act

    def sample(self, observation: Any, seed: Seed = None, mask: Any = None) -> Any:
        """An action drawn from the stochastic policy."""
        return self._step(observation, None, mask, True, seed)[0]

    def initial_state(self) -> np.ndarray:
        return np.zeros(self.blueprint.state_size, np.float32)

    def step(self, observation: Any, state: Any = None, mask: Any = None) -> tuple[Any, Any]:
        """The most likely action, and the state to bring to the episode's next step."""
        return self._step(observation, state, mask, False, None)

    def sample_step(
        self, observation: Any, state: Any = None, seed: Seed = None, mask: Any = None
    ) -> tuple[Any, Any]:
        return self._step(observation, state, mask, True, seed)

    def value(self, observation: Any, mask: Any = None) -> Any:
        """V(s), in the environment's own reward units."""
        if self.blueprint.memory_size:
            raise ValueError("With memory, V depends on the whole episode, and is not exported.")
        if not self.has_value:
            raise ValueError("This policy's algorithm learns no V(s). Train with one that does.")
        if mask is None and self.observations.takes_mask:
            raise ValueError("This policy needs its mask. Call: policy.value(observation, mask)")
        inputs, batched = self.observations.read(observation, mask)
        values = self.network.state_value(inputs)
        return values if batched else values[0]

    @property
    def has_value(self) -> bool:
        return "v" in self.blueprint.critics

    def parameters(self) -> Arrays:
        return {name: array for name, array in self.weights.items() if array.dtype.kind == "f"}

    def to_arrays(self) -> Arrays:
        return self.weights | {"header": np.array(self.blueprint.to_json().encode())}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Policy":
        weights = dict(arrays)
        return cls(Blueprint.from_json(weights.pop("header").item()), weights)

    def _step(
        self, observation: Any, state: Any, mask: Any, drawn: bool, seed: Seed
    ) -> tuple[Any, Any]:
        blueprint, size = self.blueprint, self.blueprint.state_size
        if state is None and size:
            raise ValueError(needs_state(blueprint, drawn))
        if mask is None and self.observations.takes_mask:
            raise ValueError(needs_mask(blueprint, drawn))
        if mask is not None and not self.observations.mask:
            raise ValueError(
                f"This policy was trained with no mask. Call: {call_to_use(blueprint)}"
            )
        inputs, batched = self.observations.read(observation, mask)
        count = len(inputs["numbers"])
        if size:
            state, shape = np.asarray(state, np.float32), (count, size) if batched else (size,)
            if state.shape != shape or not np.isfinite(state).all():
                raise ValueError(
                    f"state must be finite and have shape {shape}, but has {state.shape}. "
                    "Begin with policy.initial_state(), stacked for a batch."
                )
            state = state.reshape(count, size)
        noise = self.actions.noise(numpy_ops, np.random.default_rng(seed), count) if drawn else None
        samples, state = self.network.act(inputs, state, noise)
        actions = self.actions.decode(numpy_ops, samples)
        if batched:
            return actions, state
        return self.actions.split(actions, 1)[0], state[0] if size else state
