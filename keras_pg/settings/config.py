"""The typed, validated settings. Flags, files and the settings reference all derive from them."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

MIN_STD, MAX_STD = 1e-3, 10.0


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _whole_number(value: Any) -> Any:
    """Lets a count be typed as 2e6."""
    if isinstance(value, str) and "e" in value.lower():
        try:
            return float(value)
        except ValueError:
            return value
    return _not_a_boolean(value)


def _json_object(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except json.JSONDecodeError as error:
        example = """'{"name": 1.5, "flag": true}'"""
        raise ValueError(f"expected a JSON object such as {example} ({error})") from None


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Number = Annotated[float, BeforeValidator(_not_a_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_whole_number)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_whole_number)]
Sizes = Annotated[tuple[Count, ...], BeforeValidator(_one_or_many)]
Keywords = Annotated[dict[str, JsonValue], BeforeValidator(_json_object)]


class Config(BaseModel):
    """A run's settings. Those left out come from the preset, the algorithm, or the value here."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    env: str | Callable[..., Any] | None = None
    """A Gymnasium id, module:Id, or a class or function as module:Name or file.py:Name."""
    env_kwargs: Keywords = {}
    """Keyword arguments for the environment, as JSON."""
    wrapper: Annotated[tuple[str, ...], BeforeValidator(_one_or_many)] = ()
    """A wrapper to apply, as module:Name or 'module:Name {"keyword": 1}'. May repeat."""
    max_episode_steps: Count | None = None
    """A time limit in place of the environment's own."""
    longest_episode: Count = 10_000
    """With no time limit, where evaluation and whole-episode collection cut an episode."""
    backend: Literal["auto", "compiled", "gymnasium"] = "auto"
    """Where training steps run; auto takes the compiled twin if the environment has one."""

    algo: str = "ppo"
    """The algorithm. By default, the one that the environment's presets name, or ppo."""
    steps: Count = 1_000_000
    """Environment steps in all. The last iteration is finished, so a run may take a few more."""
    seed: Whole = 0
    """Decides all randomness."""
    gamma: Share = 0.995
    """The discount."""
    gae_lambda: Share = 0.95
    """λ of the advantage in a2c, a3c and ppo; 1 gives the n-step advantage."""
    whole_episodes: bool = False
    """Collect one whole episode per environment. If off, a critic completes cut episodes."""
    trajectory_return: bool = False
    """In reinforce, weigh every step by its episode's whole return, not the reward to go."""
    q_target: Literal["sampled", "max"] = "sampled"
    """Q's next action: drawn from the policy, or the best one (Discrete actions only)."""
    weight_scaling: Literal["raw", "scaled", "standardised"] = "standardised"
    """The weights on log π: as they are, divided by their size, or also centred."""
    clip_range: Positive = 0.2
    """In ppo, how far the probability ratio may leave 1."""
    target_kl: NonNegative = 0.0
    """In ppo, stop an iteration's policy steps once the KL passes this; 0 never stops."""
    entropy_bonus: NonNegative = 0.01
    """The weight of the policy's entropy in the objective, at the start."""
    final_entropy_bonus: NonNegative = 0.0
    """That weight by the end, reached linearly. If you give entropy_bonus alone, it stays."""
    async_threads: Count = 2
    """In a3c, the threads that each collect from num_envs environments and apply gradients."""

    hidden_sizes: Sizes = (64, 64)
    """Hidden layers of policy and critic; none gives linear ones."""
    critic_hidden_sizes: Sizes | None = None
    """Hidden layers of the critic, where they differ from hidden_sizes."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The hidden layers' activation."""
    input_gain: Positive = 1.0
    """Multiplies the first layer's initial weights; larger resolves finer detail."""
    normalise_observations: bool = True
    """Standardise Box observations by their running mean and deviation."""
    std: Literal["network", "parameter", "fixed", "annealed"] = "network"
    """The Gaussian's std: a head on the trunk, one learned value, constant, or falling to 0.001."""
    initial_std: Annotated[Number, Field(ge=MIN_STD, le=MAX_STD)] = 0.6
    """The std at the start, where a bounded action spans −1 to 1."""
    std_decay: Annotated[Number, Field(gt=0, le=1)] = 1.0
    """A learned std is multiplied by a factor that falls geometrically from 1 to this."""
    noise_correlation: Annotated[Number, Field(ge=0, lt=1)] | None = None
    """The chance that a step keeps the last one's noise; by default 0.95, or 0 with choices."""
    noise_fade: Share = 0.05
    """The share of the run over which noise_correlation falls to 0; 0 keeps it throughout."""

    num_envs: Count = 16
    """Environments side by side; with whole_episodes, the episodes in a batch."""
    rollout_steps: Count = 128
    """Steps per environment and iteration, unless whole_episodes is on."""
    epochs: Count = 10
    """Passes over each batch."""
    minibatches: Count = 8
    """Gradient steps per pass."""
    critic_minibatches: Count | None = None
    """The critic's gradient steps per pass, where they differ from minibatches."""
    refresh_advantages: bool = True
    """Recompute weights and targets before every pass, with the critic as it then stands."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """Adam, or plain gradient steps."""
    learning_rate: Positive = 3e-4
    """The policy's learning rate at the start."""
    critic_learning_rate: Positive = 1e-3
    """The critic's learning rate at the start."""
    learning_rate_decay: Share = 1.0
    """The share of both rates that is lost, linearly, by the end; 0 keeps them constant."""
    max_gradient_norm: NonNegative = 0.5
    """Longer gradients are shortened to this; 0 leaves them alone."""

    eval_every: Whole | None = None
    """Steps between evaluations; by default a tenth of the run. 0 keeps the last policy."""
    eval_episodes: Count = 100
    """Episodes that score the exported policy."""
    selection_episodes: Count | None = None
    """Episodes of each evaluation during the run; by default 500 on a twin, else up to 10."""
    eval_env_kwargs: Keywords = {}
    """Keyword arguments that override env_kwargs in evaluation, as JSON."""
    solved_at: Number | None = None
    """The return that counts as solved; by default the environment's own threshold."""
    keep: Literal["best", "last"] = "best"
    """Which policy is exported."""

    run_dir: Path | None = None
    """The run's folder; by default a new one under logs/<environment>/."""
    max_seconds: Positive | None = None
    """Stop training after this long, then score for at most a fifth as long."""
    checkpoint_seconds: NonNegative = 30.0
    """Seconds between checkpoints."""
    video: bool = True
    """Put a clip of the exported policy in TensorBoard, if the environment renders."""
    workers: Whole | None = None
    """Processes that collect; 0 collects in the trainer's. By default, one per core if it pays."""
    cluster: str | None = None
    """The address of a Ray cluster to run on."""
    threads: Count | None = None
    """TensorFlow's threads; by default 2. Weights repeat bit for bit only at the same count."""

    def given(self) -> dict[str, Any]:
        """The settings that were passed in, without the defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def portable(self) -> dict[str, Any]:
        """Every setting that a file can hold and that does not depend on the run's location."""
        left_out = {"run_dir", "env"} if callable(self.env) else {"run_dir"}
        return self.model_dump(mode="json", exclude=left_out, exclude_none=True)
