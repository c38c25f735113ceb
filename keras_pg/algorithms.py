"""The policy-gradient family. Each algorithm is a row; nothing else knows one by name.

They all climb the same gradient, E[weight · ∇ log π(a|s)], which `learning/losses.py` takes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from keras_pg.errors import UsageError

Objective = Literal["log-likelihood", "ratio", "clipped"]
StepRule = Literal["descent", "natural-gradient"]


class Estimates(NamedTuple):
    """What a weight can be made of, for each step of a rollout."""

    returns: Any  # G, as the row's `target` defines it
    v: Any = None  # V(s)
    q: Any = None  # Q(s, a)


class Terms(NamedTuple):
    """What an objective can be made of, for each step of a minibatch."""

    log_pi: Any  # log π(a|s), through which the gradient flows
    old_log_pi: Any  # the same, under the policy that collected the step
    weights: Any  # the row's `weight`, after --weight-scaling


@dataclass(frozen=True, eq=False)
class Algorithm:
    """`weight` and a function given as `objective` each return a tensor with a value per step."""

    weight: Callable[[Estimates], Any] = lambda step: step.returns - step.v
    critics: tuple[Literal["v", "q"], ...] = ("v",)
    target: Literal["monte-carlo", "one-step", "lambda"] = "lambda"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    objective: Objective | Callable[[Terms], Any] = "log-likelihood"
    asynchronous: bool = False
    name: str = "custom"
    step_rule: StepRule = "descent"

    def __post_init__(self) -> None:
        expectations: dict[str, tuple[Any, tuple[Any, ...]]] = {
            "critics": (tuple(self.critics), ((), ("v",), ("q",), ("v", "q"))),
            "target": (self.target, ("monte-carlo", "one-step", "lambda")),
            # A stale copy cannot measure how far the shared policy has moved.
            "step_rule": (self.step_rule, get_args(StepRule)[: 1 if self.asynchronous else None]),
        }
        if not callable(self.objective):
            expectations["objective"] = self.objective, get_args(Objective)
        for name, (value, known) in expectations.items():
            if value not in known:
                raise UsageError(f"An Algorithm's {name} cannot be {value!r}: expected {known}.")

    @property
    def corrects_for_reuse(self) -> bool:
        """Whether its objective reads π_old, and so can take many steps on one batch."""
        return self.objective != "log-likelihood"


ONE_STEP_PER_BATCH = {
    "optimizer": "adam",
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "initial_std": 0.6,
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
# One step for the policy. The epochs are the critic's.
NATURAL_STEPS = {"max_kl": 0.05, "gae_lambda": 0.95, "minibatches": 1, "critic_minibatches": 8}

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
    "trpo": Algorithm(
        weight=lambda step: step.returns - step.v,
        critics=("v",),
        target="lambda",
        objective="ratio",
        step_rule="natural-gradient",
    ),
    "ppo": Algorithm(
        weight=lambda step: step.returns - step.v,
        critics=("v",),
        target="lambda",
        objective="clipped",
    ),
}
