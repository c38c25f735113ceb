"""Turns the --env and --wrapper settings into something that builds the environment anywhere."""

import dataclasses
import importlib
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version

from keras_pg.config import Config
from keras_pg.errors import UsageError, did_you_mean
from keras_pg.processes import can_travel

EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclasses.dataclass(frozen=True)
class Source:
    """Holds classes and functions, not their names, so that cloudpickle can carry it to workers."""

    name: str
    create: Callable[..., Any]
    spec: EnvSpec | None
    stock_id: str | None  # the id, if it still names one of Gymnasium's own environments
    kwargs: Mapping[str, Any]
    max_episode_steps: int | None
    wrappers: tuple[tuple[Callable[..., Any], Mapping[str, Any]], ...]
    registrations: tuple[EnvSpec, ...]  # a worker lacks those that were made at run time

    def with_kwargs(self, kwargs: Mapping[str, Any]) -> "Source":
        return dataclasses.replace(self, kwargs={**self.kwargs, **kwargs})

    def make(self) -> gym.Env[Any, Any]:
        gym.registry.update({spec.id: spec for spec in self.registrations})
        kwargs = json.loads(json.dumps(self.kwargs))  # each instance may change its own copy
        registered = self.spec.kwargs if self.spec else {}
        _check_call(self.create, self.name, "--env-kwargs", **{**registered, **kwargs})
        try:
            env = self._make_bare(kwargs)
        except gym.error.DependencyNotInstalled as error:
            raise UsageError(f"{self.name} needs a package that is missing: {error}") from None
        for wrap, keywords in self.wrappers:
            env = _require_env(wrap(env, **keywords), f"--wrapper {wrap!r}")
        return env

    def _make_bare(self, kwargs: dict[str, Any]) -> gym.Env[Any, Any]:
        if self.spec:
            return gym.make(self.spec, self.max_episode_steps, disable_env_checker=True, **kwargs)
        env = _require_env(self.create(**kwargs), self.name)
        if self.max_episode_steps is None:
            return env
        for wrapper in _time_limits(env):
            wrapper._max_episode_steps = self.max_episode_steps
        return gym.wrappers.TimeLimit(env, self.max_episode_steps)


def time_limit_of(env: gym.Env[Any, Any]) -> int | None:
    # TimeLimit has no public name for its limit, and `env.spec` may be None.
    return min((int(wrapper._max_episode_steps) for wrapper in _time_limits(env)), default=None)


def _time_limits(env: gym.Env[Any, Any]) -> Iterator[gym.wrappers.TimeLimit[Any, Any]]:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            yield env
        env = env.env


def load_source(config: Config) -> Source:
    if config.env is None:
        raise UsageError(
            "No environment is named. Add --env, such as --env CartPole-v1 or "
            "--env my_file.py:MyEnv. (A run made from a Python function records none.)"
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    found = _find_environment(config.env) if isinstance(config.env, str) else config.env
    name = config.env if isinstance(config.env, str) else getattr(found, "__name__", "function")
    spec, stock_id = None, None
    if isinstance(found, EnvSpec):
        entry_point, stock_id = found.entry_point, found.id if _is_stock(found) else None
        create = _import_name(entry_point) if isinstance(entry_point, str) else entry_point
        spec = dataclasses.replace(found, entry_point=create)
    else:
        create = found
    if not callable(create):
        raise UsageError(
            f"--env {name} is {create!r}. Expected a class or function that makes one."
        )
    if inspect.isclass(create):
        _require_env_class(create, name)
    wrappers = tuple(_load_wrapper(text) for text in config.wrapper)
    registrations = tuple(filter(can_travel, _registrations()))
    kwargs, time_limit = config.env_kwargs, config.max_episode_steps
    return Source(name, create, spec, stock_id, kwargs, time_limit, wrappers, registrations)


def _is_stock(spec: EnvSpec) -> bool:
    return isinstance(spec.entry_point, str) and spec.entry_point.startswith("gymnasium.envs.")


def _registrations() -> Iterator[EnvSpec]:
    for spec in list(gym.registry.values()):
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            yield dataclasses.replace(spec, entry_point=_import_name(spec.entry_point))
        else:
            yield spec


def anchored(reference: str) -> str:
    """`file.py:Name` with an absolute path, so that it means the same from any folder."""
    target, brace, keywords = reference.partition("{")
    file, separator, name = target.rpartition(".py:")
    if not separator:
        return reference
    return f"{Path(file + '.py').expanduser().absolute()}:{name}{brace}{keywords}"


def _find_environment(reference: str) -> Any:
    location, _, name = reference.rpartition(":")
    if reference.endswith(".py"):
        raise UsageError(f"--env {reference} names a file. Add the class: {reference}:MyEnv.")
    module = _import(location) if location and reference not in gym.registry else None
    if module and callable(getattr(module, name, None)):
        return getattr(module, name)
    namespace, _, bare = name.rpartition("/")
    newest = f"{name}-v{find_highest_version(namespace or None, bare)}"
    for candidate in (reference, name, newest):
        if candidate in gym.registry:
            return gym.registry[candidate]
    known = [*gym.registry, *(vars(module) if module else ())]
    raise UsageError(
        f"--env {reference}: no environment is called {name!r}.{did_you_mean(name, known, 3)} "
        "If a package or file of yours registers it, write module:Id; "
        "for a class or function, module:Name or path/to/file.py:Name."
    )


def _load_wrapper(text: str) -> tuple[Callable[..., Any], Mapping[str, Any]]:
    reference, brace, rest = text.partition("{")
    try:
        keywords = json.loads(brace + rest) if brace else {}
    except json.JSONDecodeError as error:
        raise UsageError(f"--wrapper {text}: expected JSON after the name ({error}).") from None
    wrap = _import_name(reference.rstrip(" :="))
    _check_call(wrap, reference, "--wrapper 'module:Name {\"keyword\": 1}'", None, **keywords)
    return wrap, keywords


def _import_name(reference: str) -> Any:
    location, _, name = reference.rpartition(":")
    if not location:
        raise UsageError(f"{reference!r} names no module. Expected module:Name or file.py:Name.")
    module = _import(location)
    if not callable(getattr(module, name, None)):
        hint = did_you_mean(name, dir(module)) or " Check the name."
        raise UsageError(f"{location} has no class or function called {name!r}.{hint}")
    return getattr(module, name)


def _import(location: str) -> ModuleType:
    try:
        if location.endswith(".py"):
            return _import_file(Path(location).expanduser().resolve())
        if not all(part.isidentifier() for part in location.split(".")):
            raise UsageError(f"{location!r} is not a module's name. A file's must end in .py.")
        return importlib.import_module(location)
    except (ModuleNotFoundError, gym.error.DependencyNotInstalled) as error:
        extra = next((EXTRAS[suite] for suite in EXTRAS if location.startswith(suite)), None)
        missing = (getattr(error, "name", None) or location).partition(".")[0]
        package = f'"gymnasium[{extra}]"' if extra else missing.replace("_", "-")
        raise UsageError(
            f"Cannot import {location}: {error}.\nInstall it with: pip install {package}"
            + ("" if extra else "\nIf it is a file of yours, run from its folder.")
        ) from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. Check the path, or give its new one.")
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))  # so that the file can import its neighbours
    importlib.invalidate_caches()
    if path.stem.isidentifier():
        known = sys.modules.get(path.stem)
        origin = getattr(known, "__file__", None) if known else _origin(path.stem)
        if origin and Path(origin).resolve() == path:
            return importlib.import_module(path.stem)
    # The name is taken or unusable. Left out of sys.modules, its classes are pickled by value.
    spec = importlib.util.spec_from_file_location(f"environment_file_{abs(hash(path))}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        del sys.modules[spec.name]
    return module


def _origin(module_name: str) -> str | None:
    spec = importlib.util.find_spec(module_name)
    return spec.origin if spec else None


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


def _require_env(env: Any, name: str) -> gym.Env[Any, Any]:
    _require_env_class(type(env), name)
    return env


def _require_env_class(kind: type, name: str) -> None:
    if not issubclass(kind, gym.Env):
        raise UsageError(
            f"{name} gives a {kind.__module__}.{kind.__name__}. Expected a single environment: "
            "derive its class from gymnasium.Env."
        )
