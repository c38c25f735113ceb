"""What the wrappers around an environment say about its task."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec

UNSEEN = wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit
# These leave the rewards and the episodes' ends alone.
SAME_RETURNS = (
    *UNSEEN,
    *(gym.ObservationWrapper, gym.ActionWrapper, wrappers.FrameStackObservation),
    *(wrappers.RecordEpisodeStatistics, wrappers.RecordVideo),
)


class Lent(gym.Wrapper[Any, Any, Any, Any]):
    """An environment that its owner will close."""

    def close(self) -> None:
        pass


def wrappers_of(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        if not isinstance(env, Lent):
            yield env
        env = env.env


def time_limits(env: Any) -> list[Any]:
    return [wrapper for wrapper in wrappers_of(env) if isinstance(wrapper, wrappers.TimeLimit)]


def time_limit_of(env: Any) -> int | None:
    if isinstance(env, gym.vector.VectorEnv):
        spec, inner = env.unwrapped.spec, getattr(env.unwrapped, "envs", None)
        declared = spec.max_episode_steps if isinstance(spec, EnvSpec) else None
        return time_limit_of(inner[0]) if inner else declared
    # TimeLimit has no public name for its limit, and `env.spec` may be None.
    return min((int(wrapper._max_episode_steps) for wrapper in time_limits(env)), default=None)


def registered_threshold(env: Any) -> float | None:
    """The return that the registry calls solved, if this is still the task that it describes."""
    spec = getattr(env.unwrapped, "spec", None)
    registered = gym.registry.get(getattr(spec, "id", ""))
    if (
        not isinstance(env, gym.Env)
        or spec is None
        or registered is None
        or registered.reward_threshold is None
    ):
        return None
    arguments = [
        {name: repr(value) for name, value in kwargs.items() if name != "render_mode"}
        for kwargs in (spec.kwargs, registered.kwargs)
    ]
    listed = {wrapper.name for wrapper in registered.additional_wrappers}
    unchanged = (
        arguments[0] == arguments[1]
        and time_limit_of(env) == registered.max_episode_steps
        and all(isinstance(w, SAME_RETURNS) or w.class_name() in listed for w in wrappers_of(env))
    )
    threshold = float(registered.reward_threshold)
    return threshold if unchanged and math.isfinite(threshold) else None


def running_statistics(env: Any) -> str | None:
    """The name of a wrapper whose output depends on all that its copy has seen."""
    inner = env.unwrapped.envs[0] if isinstance(env.unwrapped, gym.vector.SyncVectorEnv) else None
    live = (
        w for w in (*wrappers_of(env), *wrappers_of(inner)) if vars(w).get("_update_running_mean")
    )
    return next((type(wrapper).__name__ for wrapper in live), None)
