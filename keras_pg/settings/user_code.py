"""The user's own modules: which they are, and whether their files have changed since import."""

import ast
import hashlib
import importlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_pg.seeding import one_world

_imported_by_us: dict[str, int] = {}  # each module's name, and when its file had been written


def user_modules() -> dict[str, ModuleType]:
    """Python files outside any installation, which may be edited, and which other nodes lack."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name
        and name.partition(".")[0] not in ("keras_pg", "__main__", "__mp_main__")
        and _is_the_users(vars(module).get("__file__"))
    }


def reproducible_by_import(module: ModuleType) -> bool:
    """Whether another process that imports the module gets what this one holds."""
    return _imported_by_us.get(module.__name__, -1) == _written_at(module)


@contextmanager
def importing(name: str) -> Iterator[None]:
    """An import inside gives the files as they now are, and draws the same world every time."""
    used = _used_by([sys.modules.get(name)])
    with one_world():
        if any(map(_is_stale, used.values())):
            for module in used.values():  # each comes after those that it uses
                # A .pyc knows its file's time only to the second.
                Path(module.__cached__).unlink(missing_ok=True)
                importlib.reload(module)
                _imported_by_us[module.__name__] = _written_at(module)
        before = set(sys.modules)
        yield
    for new, module in user_modules().items():
        if new not in before:
            _imported_by_us[new] = _written_at(module)


def digest_of_code(makers: Iterable[Any]) -> str:
    """Changes with the user's code behind these classes and functions, but not with comments."""
    makers = list(makers)
    # A file that could not be imported under its name is in no module that can be looked up.
    functions = [
        part for maker in makers for part in (maker, *getattr(maker, "__dict__", {}).values())
    ]
    spaces = [function.__globals__ for function in functions if hasattr(function, "__globals__")]
    used = _used_by([*makers, *(value for space in spaces for value in space.values())])
    files = {module.__file__ for module in used.values()}
    files |= {space.get("__file__") for space in spaces if space.get("__name__") != "__main__"}
    trees = []
    for file in filter(_is_the_users, files):
        with suppress(OSError, SyntaxError):
            trees.append(ast.dump(ast.parse(Path(str(file)).read_bytes())))
    return hashlib.sha256("".join(sorted(trees)).encode()).hexdigest()[:16]


def _used_by(values: Iterable[Any]) -> dict[str, ModuleType]:
    """The user's modules behind `values`, each after those that it uses."""
    known, used = user_modules(), {}

    def visit(value: Any) -> None:
        is_code = isinstance(value, type) or hasattr(type(value), "__code__")
        name = value.__name__ if type(value) is ModuleType else is_code and value.__module__
        if module := known.pop(name, None):  # type: ignore[arg-type]
            for part in [*vars(module).values(), *map(sys.modules.get, _imports_of(module))]:
                visit(part)
            used[module.__name__] = module

    for value in values:
        visit(value)
    return used


def _imports_of(module: ModuleType) -> list[str]:
    """`from constants import PRICE` leaves no other trace of `constants`."""
    with suppress(OSError, SyntaxError):
        nodes = ast.walk(ast.parse(Path(str(module.__file__)).read_bytes()))
        return [
            f"{module.__package__}.{node.module}" if node.level else node.module
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module
        ]
    return []


@cache
def _is_the_users(file: Any) -> bool:
    if not isinstance(file, str) or not file.endswith(".py"):
        return False
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    homes = sysconfig.get_path("stdlib"), Path(__file__).parent.parent
    return not (installed or any(Path(file).is_relative_to(home) for home in homes))


def _written_at(module: ModuleType) -> int:
    try:
        return Path(str(module.__file__)).stat().st_mtime_ns
    except OSError:
        return 0


def _is_stale(module: ModuleType) -> bool:
    """When the user imported a module is unknown, but it was after this process began."""
    import psutil  # here, so that `load` needs NumPy alone

    began = psutil.Process().create_time() * 1e9
    return _written_at(module) > _imported_by_us.get(module.__name__, began)
