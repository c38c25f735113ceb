"""The policy-gradient family. Each algorithm is a row; nothing else knows one by name.

They all climb the same gradient, E[weight · ∇ log π(a|s)], which `learner.py` takes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Estimates(NamedTuple):
    """What a weight can be made of, for each step of a rollout."""

    returns: Any  # G, as the row's `target` defines it
    v: Any = None  # V(s)
    q: Any = None  # Q(s, a)


@dataclass(frozen=True)
class Algorithm:
    weight: Callable[[Estimates], Any]
    critics: tuple[Literal["v", "q"], ...]
    target: Literal["monte-carlo", "one-step", "lambda"]
    defaults: Mapping[str, Any]
    objective: Literal["log-likelihood", "clipped"] = "log-likelihood"
    asynchronous: bool = False


ONE_STEP_PER_BATCH = {
    "gamma": 0.99,
    "entropy_bonus": 0.0,
    "epochs": 1,
    "minibatches": 1,
    "refresh_advantages": False,
    "learning_rate": 3e-3,
    "critic_learning_rate": 3e-3,
}
# Clipping the gradient would shrink that of long episodes more than that of short ones.
EPISODES = ONE_STEP_PER_BATCH | {"whole_episodes": True, "max_gradient_norm": 0.0}
# A policy that outruns its critic follows the critic's errors.
SEGMENTS = ONE_STEP_PER_BATCH | {
    "rollout_steps": 16,
    "learning_rate": 5e-4,
    "critic_minibatches": 4,
}

ALGORITHMS = {
    "reinforce": Algorithm(
        weight=lambda step: step.returns,
        critics=(),
        target="monte-carlo",
        defaults=EPISODES | {"weight_scaling": "scaled"},
    ),
    "reinforce-baseline": Algorithm(
        weight=lambda step: step.returns - step.v,
        critics=("v",),
        target="monte-carlo",
        defaults=EPISODES | {"critic_minibatches": 8},
    ),
    "q-actor-critic": Algorithm(
        weight=lambda step: step.q,
        critics=("q",),
        target="one-step",
        defaults=SEGMENTS | {"weight_scaling": "scaled"},
    ),
    "advantage-actor-critic": Algorithm(
        weight=lambda step: step.q - step.v,
        critics=("v", "q"),
        target="one-step",
        defaults=SEGMENTS,
    ),
    "td-actor-critic": Algorithm(
        weight=lambda step: step.returns - step.v,  # δ = r + γ V(s′) − V(s)
        critics=("v",),
        target="one-step",
        defaults=SEGMENTS,
    ),
    "a2c": Algorithm(
        weight=lambda step: step.returns - step.v,  # GAE; the n-step advantage when λ = 1
        critics=("v",),
        target="lambda",
        defaults=SEGMENTS,
    ),
    "a3c": Algorithm(
        weight=lambda step: step.returns - step.v,
        critics=("v",),
        target="lambda",
        asynchronous=True,
        defaults=SEGMENTS,
    ),
    "ppo": Algorithm(
        weight=lambda step: step.returns - step.v,
        critics=("v",),
        target="lambda",
        objective="clipped",
        defaults={},
    ),
}
