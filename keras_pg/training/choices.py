"""The settings that follow from the spaces, the budget and a trial of the environment."""

import math

import loky

from keras_pg.collection.environments.task import Task
from keras_pg.collection.pools.processes import can_start_processes, can_travel
from keras_pg.collection.twins import STOCK_TWINS
from keras_pg.errors import UsageError
from keras_pg.policy.pictures import LARGEST_MAP
from keras_pg.settings.config import Config, Settings
from keras_pg.settings.layering import Layer, algorithm_of, usual_eval_every
from keras_pg.settings.references import load_algorithm

# Below this many steps per worker and iteration, messages cost more than a second core saves.
STEPS_WORTH_A_WORKER = 256
MOST_HASTE = 10 / 3
FEWEST_ITERATIONS, SHORTEST_ROLLOUT = 300, 16  # for a row that takes one step on each batch
# A pass over windows or pictures costs many over numbers, so there are fewer, with longer steps.
FEW_PASSES = {"gae_lambda": 0.95, "initial_std": 0.6, "rollout_steps": 128, "learning_rate": 1e-3}
WITH_MEMORY = {"gamma": 0.995, "critic_learning_rate": 3e-3}
SHORT_WITH_MEMORY = {"gae_lambda": 0.85, "initial_std": 1.0, "warm_up": 0.1, "noise_fade": 0.15}
MEMORY_OR_BOARD = {"optimizer": "adam", "normalise_layers": False}
WITH_PICTURES = {"epochs": 3, "refresh_advantages": False, "gamma": 0.99}
# A cue in one square pays only once it is both seen and kept, which few passes may never find.
BOARD_WITH_MEMORY = {"epochs": 8, "learning_rate": 2e-3}
# Each action's effect is blurred by the noise of all the others, and each adds to the entropy.
MANY_ACTIONS = 8
WITH_MANY_ACTIONS = {
    "gamma": 0.985,
    "gae_lambda": 0.8,
    "initial_std": 0.3,
    "entropy_bonus": 0.0,
    "epochs": 8,
    "minibatches": 4,
}
# The others' doings blur a distant reward, and each agent adds its rows to the batch.
SEVERAL_AGENTS = {
    "gamma": 0.95,
    "gae_lambda": 0.8,
    "hidden_sizes": (128, 128),
    "rollout_steps": 64,
    "epochs": 6,
    "minibatches": 6,
    "learning_rate": 1.5e-3,
    "critic_learning_rate": 2e-3,
}


def suited_to(task: Task, given: Layer) -> Layer:
    """Defaults that follow from the spaces and the budget. An algorithm's own come before them."""
    asked, usual, pictures = Config(**given), Config(), task.observations.pictures
    remembers = asked.memory != "none"
    # A short run has few updates to get anywhere with.
    haste = min(max(usual.steps / asked.steps, 1) ** 0.5, MOST_HASTE)
    suited: Layer = {
        name: float(f"{haste ** (1 if pictures else 2 / 3) * getattr(usual, name):.2g}")
        for name in ("learning_rate", "critic_learning_rate")
    }
    if asked.steps >= usual.steps:  # a long one is held back by the noise in each
        suited |= {"rollout_steps": 128, "minibatches": 8}
    if task.actions.gaussians >= MANY_ACTIONS and not task.habits.reward_hidden:
        suited |= WITH_MANY_ACTIONS
    if task.agents > 1:
        suited |= SEVERAL_AGENTS
    if pictures:
        suited |= FEW_PASSES | {"minibatches": 8}
    if remembers:
        suited |= FEW_PASSES | WITH_MEMORY | {"epochs": min(round(4 * haste), usual.epochs)}
        suited["minibatches"] = 4 * round(max(haste / 2, 1))
        if haste > 1:  # nor has it the time to learn to remember and to look far ahead
            suited |= SHORT_WITH_MEMORY | {"gamma": round(1 - haste * (1 - suited["gamma"]), 3)}
    sides = [side for picture in pictures.values() for side in picture.sides]
    has_camera = max(sides, default=0) > LARGEST_MAP
    is_board = bool(pictures) and not has_camera
    memory_or_board = is_board or (remembers and not pictures)
    if memory_or_board:
        # Long steps need a steadier gradient, which a long run can afford.
        suited["num_envs"] = usual.num_envs * min(max(asked.steps // usual.steps, 1), 4)
    if task.kind == "vector":
        suited |= _for_a_batch(task, asked, given)
    if pictures:
        suited |= WITH_PICTURES
    if is_board and remembers:
        suited |= BOARD_WITH_MEMORY
    elif memory_or_board:
        suited |= MEMORY_OR_BOARD
    # A camera's still background pushes the features until plain tanh layers saturate.
    algorithm = load_algorithm(algorithm_of(given, task.source.stock_id))
    if not (algorithm.corrects_for_reuse or has_camera):
        suited["normalise_layers"] = False
    return suited


def _for_a_batch(task: Task, asked: Config, given: Layer) -> Layer:
    """Its steps are cheap, so a large budget goes into large batches and few passes."""
    default = task.source.batch_arguments.get("num_envs")
    count = default if isinstance(default, int) and default > asked.num_envs else asked.num_envs
    if task.fixed_width:
        count = task.fixed_width * (asked.workers or 1)
    rows = min(max(asked.steps // 500, 2048), 32_768)
    suited: Layer = {"num_envs": count}
    if asked.memory == "none" and not task.observations.pictures:
        suited["rollout_steps"] = min(max(rows // given.get("num_envs", count), 16), 128)
        if asked.steps > Config().steps:
            suited |= {"epochs": math.ceil(1e7 / asked.steps), "refresh_advantages": False}
            suited |= {"learning_rate": 1e-3}
    return suited


def complete(config: Config, task: Task, given: Layer) -> Settings:
    backend = _backend(config, task)
    if task.habits.why_alone and backend == "gymnasium":
        config = config.model_copy(update=_one_to_a_process(config, given))
    if not (given.get("rollout_steps") or load_algorithm(config.algo).corrects_for_reuse):
        config = config.model_copy(update=_for_enough_updates(config, given))
    defaults = {
        "workers": 0 if backend == "compiled" else _workers(config, task),
        "noise_correlation": _noise_correlation(task, config),
        "eval_every": usual_eval_every(config.steps),
        "selection_episodes": 500,
    }
    chosen: Layer = {
        name: value for name, value in defaults.items() if getattr(config, name) is None
    }
    if not selects_on_twin(backend, config) and not given.get("selection_episodes"):
        # A preset's count for a twin, where episodes cost next to nothing, would take hours here.
        tuned = None if task.source.stock_id in STOCK_TWINS else config.selection_episodes
        usual = max(config.num_envs, 10) if task.kind == "vector" else 10  # they cost the same
        chosen["selection_episodes"] = min(tuned or usual, config.eval_episodes)
    if isinstance(config.env, str):
        chosen["env"] = task.source.name
    return Settings.model_validate(dict(config) | chosen | {"backend": backend})


def _for_enough_updates(config: Config, given: Layer) -> Layer:
    """A small budget gets shorter rollouts, and a lower rate for their noisier gradients."""
    most = max(config.steps // (FEWEST_ITERATIONS * config.num_envs), SHORTEST_ROLLOUT)
    if config.rollout_steps <= most:
        return {}
    share = 1 if config.whole_episodes else (most / config.rollout_steps) ** (1 / 3)
    rate = given.get("learning_rate") or float(f"{share * config.learning_rate:.2g}")
    return {"rollout_steps": most, "learning_rate": rate}


def _noise_correlation(task: Task, config: Config) -> float:
    """Held noise finds a hidden reward. It spoils a first gait, and most games of choices."""
    if config.memory != "none" and not task.actions.categoricals:
        return 0.95  # memory's other defaults were tuned with it
    if task.habits.ends_soon or not task.habits.reward_hidden:
        return 0.0
    is_physical = task.observations.feature_count == task.observations.reals > 0
    is_trapped = task.habits.always_costs and task.time_limit is None  # until it finds the way out
    return 0.9 * bool(is_physical or is_trapped) if task.actions.categoricals else 0.95


def selects_on_twin(backend: str, config: Config) -> bool:
    """A twin knows nothing of keyword arguments that only evaluation uses."""
    return backend == "compiled" and not config.eval_env_kwargs


def _backend(config: Config, task: Task) -> str:
    obstacle = task.why_no_twin
    if config.workers or config.cluster:
        obstacle = obstacle or "--workers and --cluster step Gymnasium environments"
    if config.log_info:
        obstacle = obstacle or "a twin has no info for --log-info"
    if config.backend == "compiled" and obstacle:
        raise UsageError(
            f"--backend compiled cannot run {task.source.name}: {obstacle}. Use --backend auto."
        )
    return "gymnasium" if obstacle or config.backend == "gymnasium" else "compiled"


def _one_to_a_process(config: Config, given: Layer) -> Layer:
    """Fewer copies take longer rollouts, so that a batch keeps its size."""
    count = given.get("num_envs") or config.workers or 1
    steps = given.get("rollout_steps") or max(config.num_envs // count, 1) * config.rollout_steps
    workers = count if config.workers is None and count > 1 else config.workers
    return {"num_envs": count, "rollout_steps": steps, "workers": workers}


def _workers(config: Config, task: Task) -> int:
    if task.fixed_width and (config.cluster or config.num_envs > task.fixed_width):
        return max(config.num_envs // task.fixed_width, 1)
    if config.cluster:
        return min(config.num_envs, 8)
    if task.kind == "vector":  # it is one process's work already
        return 0
    if load_algorithm(config.algo).asynchronous or not can_start_processes():
        return 0
    steps = (task.time_limit or 1) if config.whole_episodes else config.rollout_steps
    count = min(
        loky.cpu_count(),
        config.num_envs,
        config.num_envs * task.agents * steps // STEPS_WORTH_A_WORKER,
    )
    return count if count > 1 and can_travel(task.source) else 0
