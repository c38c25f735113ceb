"""All that can be decided, or refused, before TensorFlow is imported or a file is written."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import loky
import psutil

from keras_pg.algorithms import ALGORITHMS
from keras_pg.collection.environments.source import load_source
from keras_pg.collection.environments.task import Task, inspect_task, require_same_spaces
from keras_pg.collection.pools.processes import can_travel
from keras_pg.collection.twins import STOCK_TWINS
from keras_pg.errors import UsageError
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, flag, merge, resolve, validate
from keras_pg.settings.references import anchored

# Below this many steps per worker and iteration, messages cost more than a second core saves.
STEPS_WORTH_A_WORKER = 256
BYTES_PER_ENVIRONMENT = 4_000


@dataclass(frozen=True)
class Plan:
    config: Config  # with nothing left to choose
    task: Task
    eval_task: Task
    home: Path  # the current folder, from before an environment could change it
    notes: tuple[str, ...] = ()


def make_plan(given: Layer) -> Plan:
    given, home = validate(given, flag), Path.cwd()
    if isinstance(given.get("env"), str):
        given["env"] = anchored(given["env"])
    given["wrapper"] = tuple(anchored(wrapper) for wrapper in given.get("wrapper", ()))
    source = load_source(Config(**given))
    config = resolve(given, source.stock_id)
    task = eval_task = inspect_task(source, config.longest_episode)
    if config.eval_env_kwargs:
        eval_task = inspect_task(source.with_kwargs(config.eval_env_kwargs), config.longest_episode)
        require_same_spaces(task, eval_task, "With --eval-env-kwargs, the environment")
    _check_algorithm(config, task)
    config = config.model_copy(update=_automatic_choices(config, task, given))
    _check_memory(config, task)
    return Plan(config, task, eval_task, home, _notes(given, config, task))


def varied(plan: Plan, settings: Layer) -> Plan:
    """The same environment under other learning settings."""
    config = Config(**merge(dict(plan.config), validate(settings)))
    _check_algorithm(config, plan.task)
    _check_memory(config, plan.task)
    return Plan(config, plan.task, plan.eval_task, plan.home)


def selects_on_twin(backend: str, config: Config) -> bool:
    """A twin knows nothing of keyword arguments that only evaluation uses."""
    return backend == "compiled" and not config.eval_env_kwargs


def _automatic_choices(config: Config, task: Task, given: Layer) -> dict[str, Any]:
    backend = _backend(config, task)
    on_twin = selects_on_twin(backend, config)
    defaults = {
        "workers": 0 if backend == "compiled" else _workers(config, task),
        # Held noise finds sparse rewards, but on choices it can lock in a poor habit.
        "noise_correlation": 0.0 if task.actions.categoricals else 0.95,
        "threads": 2,
        "eval_every": max(config.steps // 10, 1),
        "selection_episodes": 500,
        "solved_at": task.solved_at,
    }
    chosen = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    if not on_twin and not given.get("selection_episodes"):
        # A preset's count for a twin, where episodes cost next to nothing, would take hours here.
        tuned = None if task.source.stock_id in STOCK_TWINS else config.selection_episodes
        chosen["selection_episodes"] = min(tuned or 10, config.eval_episodes)
    return chosen | {"backend": backend}


def _backend(config: Config, task: Task) -> str:
    obstacle = task.why_no_twin
    if config.workers or config.cluster:
        obstacle = obstacle or "--workers and --cluster step Gymnasium environments"
    if config.backend == "compiled" and obstacle:
        raise UsageError(
            f"--backend compiled cannot run {task.source.name}: {obstacle}. Use --backend auto."
        )
    return "gymnasium" if obstacle or config.backend == "gymnasium" else "compiled"


def _workers(config: Config, task: Task) -> int:
    """Decided without a stopwatch, so that the same command always gives the same weights."""
    if config.cluster:
        return min(config.num_envs, 8)
    if ALGORITHMS[config.algo].asynchronous or not can_travel(task.source):
        return 0
    steps = (task.time_limit or 1) if config.whole_episodes else config.rollout_steps
    count = min(loky.cpu_count(), config.num_envs, config.num_envs * steps // STEPS_WORTH_A_WORKER)
    return count if count > 1 else 0


def _check_algorithm(config: Config, task: Task) -> None:
    algorithm, workers = ALGORITHMS[config.algo], config.workers or 0
    one_choice = task.actions.categoricals == task.actions.width == 1
    refusals = {
        f"{config.algo} has no critic to complete cut episodes. Use --whole-episodes.": (
            not algorithm.critics and not config.whole_episodes
        ),
        f"--trajectory-return is for reinforce, not {config.algo}. Leave it out.": (
            config.trajectory_return and algorithm.critics
        ),
        "--q-target max needs a single Discrete action. Use --q-target sampled.": (
            config.q_target == "max" and not one_choice
        ),
        f"{config.algo} collects in threads, without --workers or --cluster. "
        "Use --async-threads, or --algo a2c.": (
            algorithm.asynchronous and (workers or config.cluster)
        ),
        f"--workers {workers} is more than --num-envs {config.num_envs}. "
        "Give each worker at least one environment.": workers > config.num_envs,
        "--cluster needs --workers 1 or more.": config.cluster and config.workers == 0,
        f"{task.source.name} holds something that cannot be sent to another process. "
        "Create it inside the function, or use --workers 0.": (
            (workers or config.cluster) and not can_travel(task.source)
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise UsageError(message)


def _check_memory(config: Config, task: Task) -> None:
    steps = config.rollout_steps
    if config.whole_episodes:
        steps = task.horizon if config.backend == "compiled" else min(task.horizon, 1000)
    outputs = task.actions.gaussians + task.actions.gumbels
    networks = [
        (task.observations.feature_count, *sizes, outputs)
        for sizes in (config.hidden_sizes, config.critic_hidden_sizes or ())
    ]
    weights = sum(a * b for sizes in networks for a, b in pairwise(sizes))
    # A step is stored, copied into the update, and passed through the widest network.
    per_step = 4 * task.observations.width + 2 * max(map(sum, networks)) + 3 * config.epochs + 16
    needed = 4 * (6 * weights + config.num_envs * steps * per_step)
    needed += BYTES_PER_ENVIRONMENT * (config.num_envs * (config.backend == "gymnasium"))
    needed += 4 * (config.selection_episodes or 0) * sum(networks[0]) + 100 * config.eval_episodes
    available = psutil.virtual_memory().total
    if needed > available:
        raise UsageError(
            f"These settings need about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{available / 1e9:,.1f} GB. Lower --num-envs ({config.num_envs:,}), --rollout-steps "
            f"({steps:,}), --hidden-sizes ({' '.join(map(str, config.hidden_sizes))}) or "
            f"--epochs ({config.epochs})."
        )


def _notes(given: Layer, config: Config, task: Task) -> tuple[str, ...]:
    """Says which of the user's settings play no part in this run."""
    algorithm = ALGORITHMS[config.algo]
    idle = {
        "rollout_steps": config.whole_episodes,
        "gae_lambda": algorithm.target != "lambda",
        "clip_range": algorithm.objective != "clipped",
        "target_kl": algorithm.objective != "clipped",
        "q_target": "q" not in algorithm.critics,
        "async_threads": not algorithm.asynchronous,
        "epochs": algorithm.asynchronous,
        "minibatches": algorithm.asynchronous,
        "std": not task.actions.gaussians,
        "initial_std": not task.actions.gaussians,
    }
    usual = resolve({"algo": config.algo}, task.source.stock_id)
    return tuple(
        f"{flag(name)} has no effect on {config.algo} with these settings and this environment."
        for name, unused in idle.items()
        if unused and name in given and given[name] != getattr(usual, name)
    )
