"""What makes TensorFlow's import quick and quiet, and leaves the host as it was."""

import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextmanager
def quick_and_quiet() -> Iterator[None]:
    """The import makes a million lasting objects, and prints notices that no setting stops."""
    was_collecting, errors = gc.isenabled(), os.dup(2)
    gc.disable()
    try:
        if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
            yield
        else:
            with open(os.devnull, "w") as nowhere, environment(TF_CPP_MIN_LOG_LEVEL="3"):
                os.dup2(nowhere.fileno(), 2)
                yield
    finally:
        os.dup2(errors, 2)
        os.close(errors)
        if not gc.get_freeze_count():  # this ages them all, which spares them the next scans
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()


@contextmanager
def put_off(name: str) -> Iterator[None]:
    """An import of this module gives a stand-in, which imports it when it is first used."""

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            if attribute.startswith("__"):
                raise AttributeError(attribute)
            withdraw()
            return getattr(importlib.import_module(name), attribute)

    def withdraw() -> None:
        if isinstance(sys.modules.get(name), StandIn):
            del sys.modules[name]

    sys.modules.setdefault(name, StandIn(name))
    try:
        yield
    finally:
        withdraw()
