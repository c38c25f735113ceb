"""--start-from: what a new run takes over from another."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_pg.errors import UsageError
from keras_pg.learning.normaliser import damping
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.runs import checkpoints
from keras_pg.runs.folder import Run, open_run
from keras_pg.settings.config import MAX_STD, MIN_STD, names_of
from keras_pg.settings.layering import Layer, flag, merge, override
from keras_pg.settings.references import recorded_name
from keras_pg.settings.traits import Is

# The policy knows where the reward is, and a critic must catch up before it is moved.
GENTLY = {"noise_correlation": 0.0, "std_decay": 1.0, "warm_up": 0.1, "reward_wait": 0.0}
SHORTEST_ROLLOUT = 32
LEAST_COUNT = 100_000  # observations that the source's statistics count for


@dataclass(frozen=True)
class Origin:
    run: Run
    settings: Layer
    policy: Policy  # the exported one
    state: Arrays  # of the last checkpoint, which has the critics and the running statistics

    def under(self, given: Layer) -> Layer:
        """The source's settings, less those of its own command, with the new ones laid over."""
        own = {*names_of(Is.ADJUSTABLE), "backend"} - {"steps", "eval_episodes", "log_info"}
        if self.settings["backend"] == "compiled":
            own.add("selection_episodes")
        if "env" in given and not _same(given["env"], self.settings.get("env")):
            own |= {*names_of(Is.ENVIRONMENT), "num_envs"}
        kept = {name: value for name, value in self.settings.items() if name not in own} | GENTLY
        # A shorter run keeps the source's number of updates.
        shortened = kept["rollout_steps"] * given.get("steps", kept["steps"]) // kept["steps"]
        kept["rollout_steps"] = min(kept["rollout_steps"], max(shortened, SHORTEST_ROLLOUT))
        if "policy/log_std_offset" in self.policy.weights:
            reached = math.exp(self.policy.weights["policy/log_std_offset"][0])
            kept["initial_std"] = min(max(reached, MIN_STD), MAX_STD)
        for name, value in merge(given).items():
            if name in names_of(Is.STRUCTURE) and not _same(value, kept.get(name)):
                raise UsageError(
                    f"{flag(name)} {value!r} would change the networks of {self.run.path}, which "
                    f"have {kept.get(name)!r}. Leave it out, or train without --start-from."
                )
        keywords = kept.get("env_kwargs", {}) | given.get("env_kwargs", {})
        return override(kept, given | {"env_kwargs": keywords, "start_from": self.run.path})

    def state_for(self, fresh: Arrays, blueprint: Blueprint) -> Arrays:
        """A student's state, with the source's weights and statistics and with new optimisers."""
        known = self.state | self.policy.weights
        state = fresh | {
            name: known[name].copy()
            for name in fresh.keys() & known.keys()
            if "_optimizer/" not in name and name != "policy/log_std_offset"
        }
        for role in blueprint.critics:
            if f"{role}/scale" in known:  # with no count, the first batch would reset its level
                state[f"{role}_target_moments/count"] = np.ones(())
        # The checkpoint's moments are later than the export's, and would make its inputs jump.
        owners = {p.name: p.name for p in blueprint.observations.pictures.values()}
        owners["normaliser"] = "observation"
        for owner, stem in owners.items():
            if f"{stem}_moments/count" in state:
                scale = state[f"{owner}/scale"].astype(float)
                damped = damping(state.get(f"{stem}_moments/zeros", np.zeros(0)))
                variance = np.divide(damped, scale, out=np.zeros_like(scale), where=scale > 0) ** 2
                count = np.maximum(state[f"{stem}_moments/count"], LEAST_COUNT)
                moments = {"mean": state[f"{owner}/shift"].astype(float), "variance": variance}
                state |= {f"{stem}_moments/{n}": a for n, a in (moments | {"count": count}).items()}
        if "normaliser/scale" in state and not blueprint.user_features:
            # Nothing was learned of an input that never varied, and here it may.
            ignored = np.flatnonzero(state["normaliser/scale"] == 0)
            for layer in blueprint.first_layers():
                state[f"{layer.name}/kernel"][ignored] = 0
        return state


def open_origin(path: Path) -> Origin:
    run = open_run(path)
    policy, (checkpoint, _) = run.policy(), checkpoints.load_latest(run.checkpoints)
    return Origin(run, run.settings(), policy, checkpoint.state if checkpoint else {})


def _same(given: object, recorded: object) -> bool:
    is_object = callable(given) or hasattr(given, "reset")
    return given == recorded or (is_object and recorded in (None, recorded_name(given)))
