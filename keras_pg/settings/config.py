"""Every setting, with all that is true of it. Flags, files and the reference derive from here."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from keras_pg.algorithms import ALGORITHMS, Algorithm
from keras_pg.settings.references import load_algorithm, recorded_name
from keras_pg.settings.traits import Follows, IdleIf, Is, Shown
from keras_pg.settings.values import (
    Count,
    Environment,
    Folder,
    Keywords,
    Names,
    NonNegative,
    Number,
    Positive,
    Reference,
    References,
    Share,
    Sizes,
    Whole,
    write_keywords,
)

MIN_STD, MAX_STD = 1e-3, 10.0

Trait = TypeVar("Trait")
ADJUSTABLE, DIAL, MEASURE, REFERENCE = Is.ADJUSTABLE, Is.DIAL, Is.MEASURE, Is.REFERENCE
ENVIRONMENT, PER_ALGORITHM, STRUCTURE = Is.ENVIRONMENT, Is.PER_ALGORITHM, Is.STRUCTURE
JSON, SIZES, REPEATS = Shown("JSON"), Shown("[N ...]"), Shown("FILE.py:NAME", repeats=True)

IF_CLIPPED = IdleIf(lambda run, _: run.algorithm.objective != "clipped")
IF_GAUSSIAN = IdleIf(lambda _, actions: not actions.gaussians)
IF_DESCENDING = IdleIf(lambda run, _: run.algorithm.step_rule != "descent")
IF_IN_TURNS = IdleIf(lambda run, _: run.algorithm.asynchronous)


class Config(BaseModel):
    """What is asked of a run. What is left out comes from the preset, the algorithm, or here."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    env: Annotated[Environment, ENVIRONMENT, REFERENCE, Shown("ID")] = None
    """A Gymnasium id, module:Id, or a class or function as module:Name or file.py:Name."""
    env_kwargs: Annotated[Keywords, ENVIRONMENT, JSON] = {}
    """Keyword arguments for the environment, as JSON."""
    wrapper: Annotated[References, ENVIRONMENT, REFERENCE, REPEATS] = ()
    """A wrapper to apply, as module:Name or 'module:Name {"keyword": 1}'. May repeat."""
    max_episode_steps: Annotated[Count | None, ENVIRONMENT] = None
    """A time limit in place of the environment's own."""
    longest_episode: Annotated[Count, ENVIRONMENT] = 10_000
    """With no time limit, where evaluation and whole-episode collection cut an episode."""
    action_mask: Annotated[Literal["auto", "off"], STRUCTURE] = "auto"
    """auto uses a mask from action_masks(), from info or from the observation, if there is one."""
    log_info: Annotated[Names, ADJUSTABLE, ENVIRONMENT, Shown("[KEY ...]")] = ()
    """Entries of info to log, as each episode's mean, sum and last value."""
    backend: Annotated[Literal["auto", "compiled", "gymnasium"], MEASURE] = "auto"
    """Where training steps run; auto takes the compiled twin if the environment has one."""

    algo: Annotated[
        str | InstanceOf[Algorithm], MEASURE, REFERENCE, Shown("{" + ",".join(ALGORITHMS) + "}")
    ] = "ppo"
    """The algorithm, or yours as file.py:NAME. By default, the one that a preset names, or ppo."""
    start_from: Annotated[Folder | None, MEASURE, DIAL, Shown("RUN")] = None
    """A run whose networks, normalisation and settings this one begins with."""
    steps: Annotated[Count, ADJUSTABLE, MEASURE] = 1_000_000
    """Environment steps in all. The last iteration is finished, so a run may take a few more."""
    seed: Annotated[Whole, MEASURE, DIAL] = 0
    """Decides all randomness."""
    gamma: Annotated[Share, DIAL] = 0.993
    """The discount."""
    gae_lambda: Annotated[Share, DIAL, IdleIf(lambda run, _: run.algorithm.target != "lambda")] = (
        0.9
    )
    """λ of the advantage in a2c, a3c, trpo and ppo; 1 gives the n-step advantage."""
    whole_episodes: Annotated[bool, PER_ALGORITHM] = False
    """Collect one whole episode per environment. If off, a critic completes cut episodes."""
    trajectory_return: Annotated[bool, PER_ALGORITHM] = False
    """In reinforce, weigh every step by its episode's whole return, not the reward to go."""
    q_target: Annotated[
        Literal["sampled", "max"], IdleIf(lambda run, _: "q" not in run.algorithm.critics)
    ] = "sampled"
    """Q's next action: drawn from the policy, or the best one (Discrete actions only)."""
    weight_scaling: Annotated[Literal["raw", "scaled", "standardised"], PER_ALGORITHM] = (
        "standardised"
    )
    """The weights on log π: as they are, divided by their size, or also centred."""
    clip_range: Annotated[Positive, DIAL, IF_CLIPPED] = 0.2
    """In ppo, how far the probability ratio may leave 1."""
    target_kl: Annotated[NonNegative, IF_CLIPPED] = 0.0
    """In ppo, stop an iteration's policy steps once the KL passes this; 0 never stops."""
    max_kl: Annotated[NonNegative, PER_ALGORITHM, IF_IN_TURNS] = 0.0
    """An iteration's move is shortened to this KL, which falls with the rates; 0 sets no limit."""
    entropy_bonus: Annotated[NonNegative, PER_ALGORITHM] = 0.01
    """The weight of the policy's entropy in the objective, at the start."""
    final_entropy_bonus: Annotated[NonNegative, PER_ALGORITHM] = 0.0
    """That weight at the end, reached linearly. Unless you give it, it is no higher."""
    async_threads: Annotated[Count, IdleIf(lambda run, _: not run.algorithm.asynchronous)] = 2
    """In a3c, the threads that each collect from num_envs environments and apply gradients."""

    hidden_sizes: Annotated[Sizes, STRUCTURE, SIZES] = (64, 64)
    """Hidden layers of policy and critic; none gives linear ones."""
    critic_hidden_sizes: Annotated[Sizes | None, STRUCTURE, SIZES, Follows("hidden_sizes")] = None
    """Hidden layers of the critic, where they differ from hidden_sizes."""
    activation: Annotated[Literal["tanh", "relu"], STRUCTURE] = "tanh"
    """The hidden layers' activation."""
    memory: Annotated[Literal["none", "gru"], STRUCTURE] = "none"
    """A recurrent cell in policy and critic, for tasks that one observation does not settle."""
    memory_size: Annotated[Count, STRUCTURE, IdleIf(lambda run, _: run.memory == "none")] = 64
    """The units of that cell."""
    images: Annotated[Literal["auto", "flat"], STRUCTURE] = "auto"
    """auto sends each picture through convolutions; flat reads it as a row of numbers."""
    network: Annotated[Reference | None, STRUCTURE, REFERENCE, Shown("FILE.py:NAME")] = None
    """Makes a Keras model or layer of yours, which takes the place of the hidden layers."""
    input_gain: Annotated[Positive, DIAL] = 1.0
    """Multiplies the first layer's initial weights; larger resolves finer detail."""
    normalise_observations: Annotated[bool, STRUCTURE] = True
    """Standardise Box observations by their running mean and deviation."""
    normalise_layers: Annotated[bool, STRUCTURE] = True
    """Divide each hidden layer's sums by their root mean square."""
    normalise_values: Annotated[bool, IdleIf(lambda run, _: not run.algorithm.critics)] = True
    """A critic learns standardised returns (PopArt). If off, it learns them in their own units."""
    std: Annotated[Literal["network", "parameter", "fixed", "annealed"], STRUCTURE, IF_GAUSSIAN] = (
        "network"
    )
    """The Gaussian's std: a head on the trunk, one learned value, constant, or falling to 0.001."""
    initial_std: Annotated[Number, Field(ge=MIN_STD, le=MAX_STD), DIAL, IF_GAUSSIAN] = 0.5
    """The std at the start, where a bounded action spans −1 to 1."""
    std_decay: Annotated[Number, Field(gt=0, le=1), DIAL] = 1.0
    """A learned std is multiplied by a factor that falls geometrically from 1 to this."""
    noise_correlation: Annotated[Annotated[Number, Field(ge=0, lt=1)] | None, DIAL] = None
    """The chance that a step keeps the last one's noise; by default 0 if rewards are dense."""
    noise_fade: Annotated[Share, DIAL] = 0.05
    """The share of the run over which noise_correlation falls to 0; 0 keeps it throughout."""
    reward_wait: Annotated[Share, DIAL] = 0.3
    """The most of the run for which the policy waits, under held noise, for a reward to turn up."""

    num_envs: Count = 16
    """Environments side by side; with whole_episodes, the episodes in a batch."""
    rollout_steps: Annotated[Count, PER_ALGORITHM, IdleIf(lambda run, _: run.whole_episodes)] = 64
    """Steps per environment and iteration, unless whole_episodes is on."""
    epochs: Annotated[Count, PER_ALGORITHM, IF_IN_TURNS] = 10
    """Passes over each batch."""
    minibatches: Annotated[Count, PER_ALGORITHM, IF_IN_TURNS] = 4
    """Gradient steps per pass."""
    critic_minibatches: Annotated[Count | None, PER_ALGORITHM, Follows("minibatches")] = None
    """The critic's gradient steps per pass, where they differ from minibatches."""
    refresh_advantages: Annotated[bool, PER_ALGORITHM] = True
    """Recompute weights and targets before every pass, with the critic as it then stands."""
    optimizer: Annotated[Literal["soap", "adam", "sgd"], PER_ALGORITHM] = "soap"
    """Adam along each layer's own axes, Adam, or plain gradient steps."""
    learning_rate: Annotated[Positive, PER_ALGORITHM, DIAL, IF_DESCENDING] = 4e-4
    """The policy's learning rate at the start."""
    critic_learning_rate: Annotated[Positive, PER_ALGORITHM, DIAL] = 1e-3
    """The critic's learning rate at the start."""
    learning_rate_decay: Annotated[Share, DIAL] = 1.0
    """The share of both rates that is lost, linearly, by the end; 0 keeps them constant."""
    warm_up: Annotated[Share, DIAL] = 0.0
    """The share of the run over which the policy's rate rises from 0; 0.1 with start_from."""
    max_gradient_norm: Annotated[NonNegative, PER_ALGORITHM] = 0.5
    """Longer gradients are shortened to this; 0 leaves them alone."""

    eval_every: Annotated[Whole | None, ADJUSTABLE, MEASURE] = None
    """Steps between evaluations; by default a tenth of the run. 0 keeps the last policy."""
    eval_episodes: Annotated[Count, ADJUSTABLE] = 100
    """Episodes that score the exported policy."""
    selection_episodes: Annotated[Count | None, DIAL] = None
    """Episodes of each evaluation during the run; by default 500 on a twin, else up to 10."""
    eval_env_kwargs: Annotated[Keywords, ENVIRONMENT, JSON] = {}
    """Keyword arguments that override env_kwargs in evaluation, as JSON."""
    solved_at: Annotated[Number | None, ADJUSTABLE, ENVIRONMENT] = None
    """The return that counts as solved; by default the registered one, if the task is unchanged."""
    stop_at: Annotated[Number | None, ADJUSTABLE, MEASURE] = None
    """End the run at the first evaluation that reaches this return."""
    keep: Annotated[Literal["best", "last"], ADJUSTABLE] = "best"
    """Which policy is exported."""

    run_dir: Annotated[Path | None, MEASURE, DIAL, Shown("DIR")] = None
    """The run's folder; by default a new one under logs/<environment>/."""
    max_seconds: Annotated[Positive | None, ADJUSTABLE] = None
    """Stop training after this long, then score for a fifth as long, or for 10 seconds."""
    callback: Annotated[References, ADJUSTABLE, MEASURE, REFERENCE, REPEATS] = ()
    """A function of (trainer, metrics), which is called after every iteration. May repeat."""
    checkpoint_seconds: Annotated[NonNegative, ADJUSTABLE] = 30.0
    """Seconds between checkpoints."""
    video: Annotated[bool, ADJUSTABLE] = True
    """Put a clip of the exported policy in TensorBoard, if the environment renders."""
    workers: Annotated[Whole | None, ADJUSTABLE, MEASURE, PER_ALGORITHM] = None
    """Processes that collect; 0 collects in the trainer's. By default, one per core if it pays."""
    cluster: Annotated[str | None, ADJUSTABLE, MEASURE, Shown("ADDRESS")] = None
    """The address of a Ray cluster to run on."""
    threads: Annotated[Count | None, ADJUSTABLE, MEASURE] = None
    """TensorFlow's threads; a command takes 2. Weights repeat bit for bit at the same count."""
    device: Annotated[Literal["cpu", "gpu"], ADJUSTABLE, MEASURE] = "cpu"
    """Where the update runs."""
    eager: Annotated[bool, ADJUSTABLE, MEASURE] = False
    """Run the update line by line, slowly, so that a breakpoint in the loss shows real values."""

    def given(self) -> dict[str, Any]:
        """The settings that were passed in, without the defaults."""
        return {name: value for name, value in self if name in self.model_fields_set}

    def portable(self) -> dict[str, Any]:
        """Every setting that a file can hold and that does not depend on the run's location."""
        left_out = ("run_dir",) if isinstance(self.env, str) else ("run_dir", "env")
        return {
            name: _portable(getattr(self, name))
            for name in Config.model_fields
            if name not in left_out and getattr(self, name) is not None
        }


class Settings(Config):
    """What a run does: a `Config` with nothing left to choose."""

    backend: Literal["compiled", "gymnasium"]
    critic_hidden_sizes: Sizes
    critic_minibatches: Count
    noise_correlation: Number
    eval_every: Whole
    selection_episodes: Count
    workers: Whole

    @property
    def algorithm(self) -> Algorithm:
        return self._algorithm

    @cached_property  # under a public name, it would be listed among the settings
    def _algorithm(self) -> Algorithm:
        return load_algorithm(self.algo)

    @property
    def algo_name(self) -> str:
        return recorded_name(self.algo).rpartition(":")[2].strip("<>")

    def graph_key(self) -> str | None:
        """Equal for runs whose traced graphs are alike; None if code of the user's is in them."""
        if self.network is not None or self.algo not in ALGORITHMS:
            return None
        outside = {*names_of(DIAL), *names_of(ADJUSTABLE), *names_of(ENVIRONMENT)}
        return repr({name: value for name, value in self.portable().items() if name not in outside})


def names_of(trait: Is) -> tuple[str, ...]:
    return tuple(name for name, field in Config.model_fields.items() if trait in field.metadata)


def traits_of(kind: type[Trait]) -> dict[str, Trait]:
    """The settings that have a trait of this kind, each with its own."""
    return {
        name: trait
        for name, field in Config.model_fields.items()
        for trait in field.metadata
        if isinstance(trait, kind)
    }


def _portable(value: Any) -> Any:
    if isinstance(value, dict):
        return write_keywords(value)
    if isinstance(value, tuple):
        return [_portable(part) for part in value]
    if isinstance(value, Path):
        return str(value)
    return value if isinstance(value, int | float) else recorded_name(value)
