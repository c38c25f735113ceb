"""A policy as plain arrays. Actors, evaluation, `keras_pg.load` and the export all run this."""

import json
from collections.abc import Mapping
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from keras_pg.policy import spaces
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.distributions import (
    MAX_LOG_STD,
    MIN_LOG_STD,
    Array,
    Distribution,
    activate,
    clip,
    damped,
    sample,
)
from keras_pg.policy.observations import ObservationEncoding

Arrays = dict[str, np.ndarray]


class Policy:
    """Call it with an observation, or a batch of them, for the most likely legal action."""

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        observations: ObservationEncoding,
        actions: ActionEncoding,
        activation: str,
    ) -> None:
        self.weights = dict(weights)
        self.observations, self.actions, self.activation = observations, actions, activation
        # A bias is kept as a row, which NumPy adds to one observation without broadcasting.
        self._layers = {
            name.removesuffix("/kernel"): (kernel, weights[name.replace("/kernel", "/bias")][None])
            for name, kernel in weights.items()
            if name.endswith("/kernel")
        }

    def act(self, observation: Any) -> Any:
        rows, batched = self.observations.read(observation)
        return self._legal(sample(self.distribution(rows, np), None, np), batched)

    __call__ = act

    def sample(self, observation: Any, seed: int | np.random.Generator | None = None) -> Any:
        """An action drawn from the stochastic policy."""
        rows, batched = self.observations.read(observation)
        noise = self.actions.noise(np.random.default_rng(seed), len(rows))
        return self._legal(sample(self.distribution(rows, np), noise, np), batched)

    def value(self, observation: Any) -> Any:
        """V(s), in the environment's own reward units."""
        if not self.has_value:
            raise ValueError("This policy's algorithm learns no V(s). Train with one that does.")
        rows, batched = self.observations.read(observation)
        values = self.values(rows, np)
        return values if batched else values[0]

    @property
    def has_value(self) -> bool:
        return "v_output" in self._layers

    def distribution(self, rows: Array, xp: ModuleType) -> Distribution:
        """The twin of `networks.policy.PolicyNetwork.call`."""
        hidden = self._trunk("policy", rows, xp)
        mean = log_std = logits = None
        if self.actions.gaussians:
            mean = self._dense("policy_mean", hidden, xp)
            if "policy_std" in self._layers:
                learned = self._dense("policy_std", damped(hidden), xp)
                log_std = self._bounded_log_std(learned, xp)
            else:
                log_std = self._constant_log_std
        if self.actions.categoricals:
            logits = self.actions.logits(self._dense("policy_logits", hidden, xp), xp)
        return Distribution(mean, log_std, logits)

    def values(self, rows: Array, xp: ModuleType) -> Array:
        standardised = self._dense("v_output", self._trunk("v", rows, xp), xp)[:, 0]
        return standardised * self.weights["v/scale"] + self.weights["v/shift"]

    def to_arrays(self) -> Arrays:
        header = {
            "observations": spaces.to_json(self.observations.tree),
            "actions": spaces.to_json(self.actions.tree),
            "activation": self.activation,
        }
        return self.weights | {"header": np.array(json.dumps(header).encode())}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Policy":
        weights = dict(arrays)
        header = json.loads(weights.pop("header").item())
        observations = ObservationEncoding(spaces.from_json(header["observations"]))
        actions = ActionEncoding(spaces.from_json(header["actions"]))
        return cls(weights, observations, actions, header["activation"])

    @cached_property
    def _constant_log_std(self) -> np.ndarray:
        return self._bounded_log_std(self.weights.get("policy/log_std", 0.0), np)

    def _bounded_log_std(self, learned: Array, xp: ModuleType) -> Array:
        return clip(learned + self.weights["policy/log_std_offset"], MIN_LOG_STD, MAX_LOG_STD, xp)

    def _trunk(self, network: str, rows: Array, xp: ModuleType) -> Array:
        shift, scale = self.weights.get("normaliser/shift"), self.weights.get("normaliser/scale")
        hidden, depth = self.observations.features(rows, shift, scale, xp), 0
        while (name := f"{network}_hidden_{depth}") in self._layers:
            hidden, depth = activate(self._dense(name, hidden, xp), self.activation, xp), depth + 1
        return hidden

    def _dense(self, name: str, inputs: Array, xp: ModuleType) -> Array:
        kernel, bias = self._layers[name]
        return xp.dot(inputs, kernel) + bias

    def _legal(self, samples: np.ndarray, batched: bool) -> Any:
        actions = self.actions.decode(samples, np)
        return actions if batched else self.actions.split(actions, 1)[0]
