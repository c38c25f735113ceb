"""Finds what a user names as module:Name or path/to/file.py:Name."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym

from keras_pg.errors import UsageError, did_you_mean

EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def anchored(reference: str) -> str:
    """`file.py:Name` with an absolute path, so that it means the same from any folder."""
    target, brace, keywords = reference.partition("{")
    file, separator, name = target.rpartition(".py:")
    if not separator:
        return reference
    return f"{Path(file + '.py').expanduser().absolute()}:{name}{brace}{keywords}"


def import_name(reference: str) -> Any:
    location, _, name = reference.rpartition(":")
    if not location:
        raise UsageError(f"{reference!r} names no module. Expected module:Name or file.py:Name.")
    module = import_location(location)
    if not callable(getattr(module, name, None)):
        hint = did_you_mean(name, dir(module)) or " Check the name."
        raise UsageError(f"{location} has no class or function called {name!r}.{hint}")
    return getattr(module, name)


def import_location(location: str) -> ModuleType:
    try:
        if location.endswith(".py"):
            return _import_file(Path(location).expanduser().resolve())
        if not all(part.isidentifier() for part in location.split(".")):
            raise UsageError(f"{location!r} is not a module's name. A file's must end in .py.")
        return importlib.import_module(location)
    except (ModuleNotFoundError, gym.error.DependencyNotInstalled) as error:
        if extra := next((EXTRAS[suite] for suite in EXTRAS if location.startswith(suite)), None):
            raise UsageError(
                f"This environment needs Gymnasium's {extra} packages. "
                f'Install them with: pip install "gymnasium[{extra}]"'
            ) from None
        missing = (getattr(error, "name", None) or location).partition(".")[0]
        raise UsageError(
            f"Cannot import {location}: {error}.\n"
            f"Install it with: pip install {missing.replace('_', '-')}\n"
            "If it is a file of yours, run from its folder."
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
