"""All that is known of earlier formats. Each function gives today's form of what it is handed."""

import json
from typing import Any

import numpy as np

from keras_pg.policy import spaces
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import Arrays
from keras_pg.policy.observations import ObservationEncoding

FORMAT_VERSION = 4

# What each format did, where there is now a setting.
IMPLIED_BY_FORMAT_1 = {
    "action_mask": "off",
    "memory": "none",
    "memory_size": 64,
    "images": "flat",
    "device": "cpu",
    "eager": False,
    "log_info": (),
    "callback": (),
    "warm_up": 0.0,
}
IMPLIED_BY_FORMAT_2 = {
    "max_kl": 0.0,
    "normalise_layers": False,
    "normalise_values": True,
    "reward_wait": 0.0,
}


def settings(recorded: dict[str, Any]) -> dict[str, Any]:
    """config.toml states no version, but the settings that it lacks tell."""
    if "action_mask" not in recorded:
        recorded = _from_format_1(recorded)
    return IMPLIED_BY_FORMAT_2 | recorded if "reward_wait" not in recorded else recorded


def _from_format_1(recorded: dict[str, Any]) -> dict[str, Any]:
    import gymnasium as gym  # here, so that `load` needs NumPy alone

    migrated = IMPLIED_BY_FORMAT_1 | recorded
    if "entropy_bonus" in recorded:  # the first release had no schedule for it
        migrated.setdefault("final_entropy_bonus", recorded["entropy_bonus"])
    # It copied the registry's threshold, whatever had become of the task.
    spec = gym.registry.get(recorded.get("env", "").rpartition(":")[2])
    if spec and spec.reward_threshold == recorded.get("solved_at"):
        migrated.pop("solved_at", None)
    return migrated


def policy(arrays: Arrays, version: int) -> Arrays:
    """Format 1's header held the spaces, and left the architecture to the weights' names."""
    if version > 1:
        return arrays
    header = json.loads(arrays["header"].item())

    def sizes(role: str) -> list[int]:
        depth = sum(name.startswith(f"{role}_hidden_") for name in arrays) // 2
        return [len(arrays[f"{role}_hidden_{layer}/bias"]) for layer in range(depth)]

    learned = "parameter" if "policy/log_std" in arrays else "fixed"
    blueprint = Blueprint(
        ObservationEncoding(spaces.from_json(header["observations"])),
        ActionEncoding(spaces.from_json(header["actions"])),
        hidden_sizes=sizes("policy"),
        critic_hidden_sizes=sizes("v"),
        activation=header["activation"],
        std="network" if "policy_std/kernel" in arrays else learned,
        normalised="normaliser/scale" in arrays,
        critics=["v"] * ("v_output/kernel" in arrays),
    )
    return arrays | {"header": np.array(blueprint.to_json().encode())}


def state(arrays: Arrays, version: int) -> Arrays:
    """What the normaliser did not keep is left empty, so that it goes on as it was."""
    if version > 3 or "observation_moments/mean" not in arrays:
        return arrays
    reals = len(arrays["observation_moments/mean"])
    unkept: Arrays = {
        "observation_moments/sample": np.zeros((reals, 0), np.float32),
        "observation_moments/bulk": np.zeros((2, reals)),
        "observation_moments/fell": np.ones(reals, bool),
        "observation_moments/zeros": np.zeros(0),
    }
    return unkept | arrays
