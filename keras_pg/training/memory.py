"""How much memory a run needs, and how much there is."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from keras_pg.policy.blueprint import Blueprint
from keras_pg.settings.config import Settings

TENSORFLOW, WORKER, ENVIRONMENT = 750e6, 70e6, 4e3  # bytes each
LIMIT_FILES = {"": "memory.max", "memory": "memory/memory.limit_in_bytes"}  # cgroup v2 and v1


def available(root: Path = Path("/")) -> float:
    """The machine's, or the lowest limit of a container or job that this process is in."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in LIMIT_FILES:
                file = root / "sys/fs/cgroup" / LIMIT_FILES[controller]
                for folder in (Path(group.strip("/")), *Path(group.strip("/")).parents):
                    with suppress(OSError, ValueError):  # no such group here, or "max"
                        limits.append(int((file.parent / folder / file.name).read_text()))
    return min(limits)


def needed(blueprint: Blueprint, settings: Settings, length: int) -> float:
    """In bytes, for `length` rows from each copy. The factors count arrays that live at once."""
    observations, outputs = blueprint.observations, blueprint.actions.noise_width
    pixels = [(math.prod(p.shape), p.dtype == "uint8") for p in observations.pictures.values()]
    stored = observations.width + sum(size / (4 if small else 1) for size, small in pixels)
    units = sum(layer.kernel[-1] for layer in blueprint.layers())
    pass_through = 3 * units + 2 * observations.feature_count + 8 * outputs
    pass_through += 6 * sum(size for size, _ in pixels) + 20 * blueprint.memory_size
    per_row = 6 * stored + 3 * observations.feature_count + 5.5 * outputs + 5 * settings.epochs + 32
    per_row += pass_through / min(settings.minibatches, settings.critic_minibatches)
    weights = sum(math.prod(layer.kernel) for layer in blueprint.layers())
    members = settings.async_threads if settings.algorithm.asynchronous else 1
    floats = members * settings.num_envs * length * per_row + (22 + 2 * settings.workers) * weights
    floats += settings.selection_episodes * (pass_through if settings.backend == "compiled" else 50)
    floats += 50 * settings.eval_episodes + 2000 * observations.reals
    others = ENVIRONMENT * settings.num_envs * (settings.backend == "gymnasium")
    return 4 * floats + others + TENSORFLOW + WORKER * settings.workers * (not settings.cluster)


def shortage(blueprint: Blueprint, settings: Settings, length: int) -> str | None:
    """What to say if there is too little."""
    need, have = needed(blueprint, settings, length), available()
    if need <= have:
        return None
    steps = "--max-episode-steps" if settings.whole_episodes else "--rollout-steps"
    return (
        f"These settings need about {need / 1e9:,.1f} GB of memory, and {have / 1e9:,.1f} GB is "
        f"available. Lower --num-envs ({settings.num_envs:,}), {steps} ({length:,}), "
        f"--hidden-sizes ({' '.join(map(str, settings.hidden_sizes))}) or --epochs "
        f"({settings.epochs}), or make the spaces smaller with --wrapper: they give "
        f"{blueprint.observations.feature_count:,} inputs and "
        f"{blueprint.actions.noise_width:,} outputs."
    )
