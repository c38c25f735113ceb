"""Finds what a user names as module:Name or path/to/file.py:Name."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_pg.algorithms import ALGORITHMS, Algorithm
from keras_pg.errors import UsageError, did_you_mean
from keras_pg.settings.user_code import importing

EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


def is_reference(text: str) -> bool:
    return ":" in text or text.startswith("<")


def recorded_name(value: Any) -> str:
    """A file cannot hold a Python object, only <its name>."""
    if isinstance(value, str):
        return value
    name = value.name if isinstance(value, Algorithm) else getattr(value, "__name__", None)
    return f"<{(name or type(value).__name__).strip('<>')}>"


def importable_name(value: Any) -> str | None:
    """`module:Name` or `file.py:Name` for a class or function, if it has one."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    name, file = getattr(value, "__qualname__", ""), getattr(module, "__file__", None)
    if module is None or not file or getattr(module, name, None) is not value:
        return None
    if module.__name__ == "__main__":  # importing a script would run its training again
        return None
    return f"{module.__name__ if module.__package__ else file}:{name}"


def anchored(reference: Any) -> Any:
    """`file.py:Name` with an absolute path, so that it means the same from any folder."""
    if isinstance(reference, tuple):
        return tuple(map(anchored, reference))
    if not isinstance(reference, str):
        return reference
    target, brace, keywords = reference.partition("{")
    file, separator, name = target.rpartition(".py:")
    if not separator:
        return reference
    return f"{Path(file + '.py').expanduser().absolute()}:{name}{brace}{keywords}"


def load_algorithm(algo: str | Algorithm) -> Algorithm:
    if isinstance(algo, Algorithm):
        return algo
    found: Algorithm = ALGORITHMS.get(algo) or import_name(algo, Algorithm)
    return found


def import_name(reference: Any, kind: Any = Callable) -> Any:
    """What `reference` names, or `reference` itself if it is no text."""
    if not isinstance(reference, str):
        return reference
    if reference.startswith("<"):
        raise UsageError(
            f"This run was given the Python object {reference}, which its folder cannot hold. "
            "Give it again, as an argument of keras_pg.train or as file.py:Name."
        )
    location, _, name = reference.rpartition(":")
    if not location:
        raise UsageError(f"{reference!r} names no module. Expected module:Name or file.py:Name.")
    module = import_location(location)
    if not isinstance(getattr(module, name, None), kind):
        hint = did_you_mean(name, set(dir(module)) - {name}) or " Check the name."
        wanted = "keras_pg.Algorithm" if kind is Algorithm else "class or function"
        raise UsageError(f"{location} has no {wanted} called {name!r}.{hint}")
    return getattr(module, name)


def import_location(location: str) -> ModuleType:
    from gymnasium.error import DependencyNotInstalled  # here, so that `load` needs NumPy alone

    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        if location.endswith(".py"):
            return _import_file(Path(location).expanduser().resolve())
        if not all(part.isidentifier() for part in location.split(".")):
            raise UsageError(f"{location!r} is not a module's name. A file's must end in .py.")
        with importing(location):
            return importlib.import_module(location)
    except (ModuleNotFoundError, DependencyNotInstalled) as error:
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
            with importing(path.stem):
                return importlib.import_module(path.stem)
    # The name is taken or unusable. Left out of sys.modules, its classes are pickled by value.
    spec = importlib.util.spec_from_file_location(f"environment_file_{abs(hash(path))}", path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    try:
        with importing(spec.name):
            sys.modules[spec.name] = module
            exec(compile(path.read_bytes(), path, "exec"), vars(module))  # never a stale .pyc
    finally:
        del sys.modules[spec.name]
    return module


def _origin(module_name: str) -> str | None:
    spec = importlib.util.find_spec(module_name)
    return spec.origin if spec else None
