"""Turns the --env and --wrapper settings into something that builds the environment anywhere."""

import copy
import dataclasses
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version

from keras_pg.collection.environments.kinds import is_environment, kind_of
from keras_pg.collection.environments.wrappers import Lent, time_limits
from keras_pg.collection.pools.processes import can_travel
from keras_pg.errors import EnvironmentFault, UsageError, did_you_mean
from keras_pg.seeding import one_world
from keras_pg.settings.config import Config
from keras_pg.settings.references import import_location, import_name, recorded_name
from keras_pg.settings.user_code import digest_of_code
from keras_pg.settings.values import read_keywords

# The module that registers the ids that begin so.
SUITES = {
    "ALE/": "ale_py",
    "MiniGrid-": "minigrid",
    "BabyAI-": "minigrid",
    "popgym-": "popgym",
    "mpe/": "mpe2",
}


@dataclasses.dataclass(frozen=True)
class Source:
    """Holds classes and functions, not their names, so that cloudpickle can carry it to workers."""

    name: str  # with its version, if it is an id
    create: Callable[..., Any]
    spec: EnvSpec | None
    stock_id: str | None  # the id, if it still names one of Gymnasium's own environments
    kwargs: Mapping[str, Any]
    max_episode_steps: int | None
    wrappers: tuple[tuple[Callable[..., Any], Mapping[str, Any]], ...]
    registrations: tuple[EnvSpec, ...]  # a worker lacks those that were made at run time
    code: str  # a digest of the user's

    def with_kwargs(self, kwargs: Mapping[str, Any]) -> "Source":
        return dataclasses.replace(self, kwargs={**self.kwargs, **kwargs})

    @property
    def is_plain_stock(self) -> bool:
        """Whether none of the user's code runs in it."""
        return self.stock_id is not None and not self.wrappers

    @property
    def batch_arguments(self) -> dict[str, Any]:
        """Of `num_envs` and `seed`, those that are ours to give, with their defaults."""
        if self.spec or (
            inspect.isclass(self.create) and kind_of(self.create, self.name) != "vector"
        ):
            return {}
        taken = {name: p.default for name, p in inspect.signature(self.create).parameters.items()}
        if getattr(self.create, "__module__", "").startswith("envpool"):  # in its **kwargs
            taken = {"num_envs": None, "seed": None}
        names = {"num_envs", "seed"} if "num_envs" in taken else set()
        return {name: taken[name] for name in names & taken.keys() - self.kwargs.keys()}

    def make(self, num_envs: int = 2, seed: int = 0) -> Any:
        """The arguments are for a `VectorEnv` that takes them."""
        gym.registry.update({spec.id: spec for spec in self.registrations})
        kwargs = copy.deepcopy(dict(self.kwargs))  # each instance may change its own
        kwargs |= {
            name: {"num_envs": num_envs, "seed": seed}[name] for name in self.batch_arguments
        }
        registered = self.spec.kwargs if self.spec else {}
        _check_call(self.create, self.name, "--env-kwargs", **{**registered, **kwargs})
        try:
            with one_world():
                env = self._make_bare(kwargs)
                for wrap, keywords in self.wrappers:
                    env = _require_env(wrap(env, **keywords), f"--wrapper {wrap!r}")
        except gym.error.DependencyNotInstalled as error:
            raise UsageError(f"{self.name} needs a package that is missing: {error}") from None
        except SystemExit as error:
            raise EnvironmentFault(
                f"{self.name} called sys.exit({error.code!r}) while it was made. If it reads the "
                "command line, give it its arguments with --env-kwargs instead."
            ) from None
        return env

    def _make_bare(self, kwargs: dict[str, Any]) -> Any:
        if self.spec:
            spec = dataclasses.replace(self.spec, order_enforce=False)  # we always reset first
            return gym.make(spec, self.max_episode_steps, disable_env_checker=True, **kwargs)
        env = _require_env(self.create(**kwargs), self.name)
        kind = kind_of(type(env), self.name)
        if self.max_episode_steps and kind == "vector":
            env.close()
            raise UsageError(
                f"--max-episode-steps cannot end one episode of a VectorEnv, such as {self.name}. "
                "Give it a limit of its own, as in make_vec(id, max_episode_steps=100)."
            )
        if self.max_episode_steps is None or kind == "parallel":  # whose adapter keeps the time
            return env
        for wrapper in time_limits(env):
            wrapper._max_episode_steps = self.max_episode_steps
        return gym.wrappers.TimeLimit(env, self.max_episode_steps)


def load_source(config: Config) -> Source:
    if config.env is None:
        raise UsageError(
            "No environment is named. Add --env, such as --env CartPole-v1 or "
            "--env my_file.py:MyEnv. (A run made from a Python function records none.)"
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    found = _find_environment(config.env) if isinstance(config.env, str) else config.env
    named = getattr(found, "unwrapped", found) if is_environment(found) else config.env
    name = recorded_name(named).strip("<>")
    spec, stock_id = None, None
    if isinstance(found, EnvSpec):
        entry_point, stock_id = found.entry_point, found.id if _is_stock(found) else None
        create = import_name(entry_point) if isinstance(entry_point, str) else entry_point
        spec = dataclasses.replace(found, entry_point=create, order_enforce=False)
        name += found.id[len(found.id.rpartition("-v")[0]) :] * name.endswith(found.name)
    else:
        create = _copier(found) if is_environment(found) else found
    if not callable(create):
        raise UsageError(
            f"--env {name} is {create!r}. Expected a class or function that makes one."
        )
    if inspect.isclass(create):
        kind_of(create, name)
    wrappers = tuple(_load_wrapper(text) for text in config.wrapper)
    registrations = tuple(filter(can_travel, _registrations()))
    kwargs, limit = config.env_kwargs, config.max_episode_steps
    maker = type(found.unwrapped) if is_environment(found) else create
    code = digest_of_code([maker, *(wrap for wrap, _ in wrappers)])
    return Source(name, create, spec, stock_id, kwargs, limit, wrappers, registrations, code)


def _copier(env: Any) -> Callable[[], Any]:
    """An instance that cannot be copied as it stands is used itself, as the only copy."""
    try:
        # EzPickle calls __init__ again, and so would lose what was changed since.
        original = None if isinstance(env.unwrapped, gym.utils.EzPickle) else copy.deepcopy(env)
    except Exception:  # objects refuse copying with all kinds of errors
        original = None
    if original is None and kind_of(type(env), "--env") != "single":
        raise UsageError(
            f"This {type(env).__name__} cannot be copied, and evaluation needs another. Give a "
            "function that makes it, as in keras_pg.train(lambda: MyEnv())."
        )
    return (lambda: Lent(env)) if original is None else (lambda: copy.deepcopy(original))


def _is_stock(spec: EnvSpec) -> bool:
    return isinstance(spec.entry_point, str) and spec.entry_point.startswith("gymnasium.envs.")


def _registrations() -> Iterator[EnvSpec]:
    for spec in list(gym.registry.values()):
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            yield dataclasses.replace(spec, entry_point=import_name(spec.entry_point))
        else:
            yield spec


def _find_environment(reference: str) -> Any:
    location, _, name = reference.rpartition(":")
    if reference.endswith(".py"):
        raise UsageError(f"--env {reference} names a file. Add the class: {reference}:MyEnv.")
    module = import_location(location) if location and reference not in gym.registry else None
    if module and callable(getattr(module, name, None)):
        return getattr(module, name)
    namespace, _, bare = name.rpartition("/")
    newest = f"{name}-v{find_highest_version(namespace or None, bare)}"
    for candidate in (reference, name, newest):
        if candidate in gym.registry:
            return gym.registry[candidate]
    zoo: Any = sys.modules.get("pettingzoo")
    if name in getattr(zoo, "parallel_registry", ()):
        return partial(_make_parallel, location or "pettingzoo", name)
    for prefix, suite in SUITES.items():
        if not location and (
            name.startswith(prefix) or (suite == "ale_py" and "NoFrameskip" in name)
        ):
            raise UsageError(f"{name} is registered by {suite}. Write --env {suite}:{name}")
    known = [*gym.registry, *(vars(module) if module else ())]
    raise UsageError(
        f"--env {reference}: no environment is called {name!r}.{did_you_mean(name, known, 3)} "
        "If a package or file of yours registers it, write module:Id; "
        "for a class or function, module:Name or path/to/file.py:Name."
    )


def _make_parallel(location: str, name: str, /, **kwargs: Any) -> Any:
    import_location(location)  # in a worker too
    return sys.modules["pettingzoo"].make("parallel", name, **kwargs)


def _load_wrapper(text: Any) -> tuple[Callable[..., Any], Mapping[str, Any]]:
    if callable(text):
        return text, {}
    reference, brace, rest = text.partition("{")
    try:
        keywords = read_keywords(brace + rest) if brace else {}
    except ValueError as error:
        raise UsageError(f"--wrapper {text}: after the name, {error}.") from None
    wrap = import_name(reference.rstrip(" :="))
    _check_call(wrap, reference, "--wrapper 'module:Name {\"keyword\": 1}'", None, **keywords)
    return wrap, keywords


def _check_call(
    call: Callable[..., Any], name: str, flag: str, /, *args: Any, **kwargs: Any
) -> None:
    signature = inspect.signature(call)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        accepted = ", ".join(list(signature.parameters)[len(args) :]) or "none"
        raise UsageError(
            f"{name}: {error}. Its arguments are: {accepted}. Give them with {flag}."
        ) from None


def _require_env(env: Any, name: str) -> Any:
    kind_of(type(env), name)
    return env
