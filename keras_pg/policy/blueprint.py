"""A network's architecture as data, which is saved with its weights."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from keras_pg.policy import spaces
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.layers import GATES, LayerPlan
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.policy.pictures import LARGEST_MAP


class Trunk(NamedTuple):
    """The layers of the policy or of a critic, in the order in which a step meets them."""

    before: list[LayerPlan]
    memory: list[LayerPlan]  # each gate's layer on the input, then on the state; or none
    after: list[LayerPlan]
    heads: list[LayerPlan]


@dataclass(frozen=True)
class Blueprint:
    observations: ObservationEncoding
    actions: ActionEncoding
    hidden_sizes: Sequence[int] = ()
    critic_hidden_sizes: Sequence[int] = ()
    activation: str = "tanh"
    std: str = "network"
    normalised: bool = True
    critics: Sequence[str] = ()
    memory_size: int = 0
    user_features: int = 0  # the width of what the user's network gives, if there is one
    normalised_layers: bool = False

    @property
    def state_size(self) -> int:
        """The cell's units, then the action that was taken last."""
        return self.memory_size + self.actions.noise_width if self.memory_size else 0

    @property
    def shares_encoder(self) -> bool:
        """Pictures cost too much to read twice, so the policy and the critics share that work."""
        return bool(self.observations.pictures)

    @property
    def suits_xla(self) -> bool:
        """Boards do. On anything larger, XLA's convolutions take twice as long as oneDNN's."""
        return all(max(p.sides) <= LARGEST_MAP for p in self.observations.pictures.values())

    @cached_property
    def encoders(self) -> dict[str, list[LayerPlan]]:
        pictures = () if self.user_features else self.observations.pictures.values()
        return {picture.name: picture.plan() for picture in pictures}

    @cached_property
    def trunks(self) -> dict[str, Trunk]:
        return {role: self._trunk(role) for role in ("policy", *self.critics)}

    def layers(self, owner: str | None = None) -> list[LayerPlan]:
        """Those of "encoder", of a role, or of all."""
        parts = {"encoder": self.encoders.values(), **self.trunks}
        return [x for name in parts if owner in (None, name) for part in parts[name] for x in part]

    def first_layers(self) -> list[LayerPlan]:
        """Those whose first inputs are the observation's numbers."""
        layers = []
        for before, memory, after, heads in self.trunks.values():
            layers += before[:1] or [*memory[: len(GATES)], *(after[:1] or heads)]
        return layers

    def describe(self, *, own_network: bool) -> str:
        parts = [
            f"{len(picture.convolutions)} convolution{'s' * (len(picture.convolutions) > 1)} on "
            + "x".join(map(str, picture.shape))
            for picture in self.observations.pictures.values()
        ]
        if own_network:
            parts = ["your own network"]
        else:
            sizes = "-".join(map(str, self.hidden_sizes))
            parts.append(f"dense {sizes}" if sizes else "linear")
        if self.memory_size:
            parts.append(f"a GRU of {self.memory_size}")
        if self.observations.mask:
            parts.append(f"masked by {self.observations.mask.origin}")
        return ", ".join(parts)

    def to_json(self) -> str:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        actions = spaces.to_json(self.actions.tree)
        return json.dumps(
            fields | {"observations": self.observations.to_json(), "actions": actions}
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Blueprint":
        fields = json.loads(text)
        observations = ObservationEncoding.from_json(fields.pop("observations"))
        return cls(observations, ActionEncoding(spaces.from_json(fields.pop("actions"))), **fields)

    def _trunk(self, role: str) -> Trunk:
        sizes = self.hidden_sizes if role == "policy" else self.critic_hidden_sizes
        if self.user_features and role != "q":  # Q still has to mix the action in
            sizes = ()
        width = self.user_features or self.observations.feature_count
        width += sum(layers[-1].kernel[-1] for layers in self.encoders.values())
        trunk = Trunk([], [], [], [])

        def stack(layers: list[LayerPlan], sizes: Sequence[int], width: int) -> int:
            for size in sizes:
                depth = len(trunk.before) + len(trunk.after)
                start = "hidden" if depth else "first"
                layers.append(LayerPlan(f"{role}_hidden_{depth}", (width, size), start))  # type: ignore[arg-type]
                width = size
            return width

        if size := self.memory_size:
            early = len(sizes) > 1
            width = stack(trunk.before, sizes[:early], width + self.actions.noise_width)
            for source, inputs in (("input", width), ("state", size)):
                for gate in GATES:
                    start: Any = "keep" if (source, gate) == ("input", "keep") else "gate"
                    trunk.memory.append(LayerPlan(f"{role}_{gate}_{source}", (inputs, size), start))
            sizes, width = sizes[early:], width + size
        width = stack(trunk.after, sizes, width + self.actions.noise_width * (role == "q"))
        if role == "policy":
            trunk.heads.extend(x for head in self.actions.heads for x in head.plan(width, self.std))
        else:
            trunk.heads.append(LayerPlan(f"{role}_output", (width, 1)))
        return trunk
