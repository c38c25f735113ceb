"""The user's functions, as hooks of the outer loop."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from keras_pg.errors import TrainingError, UsageError
from keras_pg.settings.config import Config
from keras_pg.settings.references import import_name, recorded_name

Callback = Callable[[Any, dict[str, float]], None]


def find_callbacks(config: Config) -> list[tuple[Any, str]]:
    """Each function or class with its name. One that could not be called is refused."""
    found = [(import_name(reference), recorded_name(reference)) for reference in config.callback]
    for callback, name in found:
        try:
            if inspect.isclass(callback):
                inspect.signature(callback).bind()
                callback = callback.__new__(callback)  # __init__ waits for the training
            inspect.signature(callback).bind("trainer", "metrics")
        except TypeError as error:
            raise UsageError(
                f"--callback {name}: {error}. Expected a function of (trainer, metrics), or a "
                "class that takes no arguments and has such a __call__."
            ) from None
    return found


def load_callbacks(config: Config) -> list[Callback]:
    """A class is made once for each command, with no arguments."""
    return [
        partial(_checked, found() if inspect.isclass(found) else found, name)
        for found, name in find_callbacks(config)
    ]


def _checked(function: Any, name: str, trainer: Any, metrics: dict[str, Any]) -> None:
    try:
        function(trainer, metrics)
    except SystemExit:
        raise TrainingError(
            f"{name} called sys.exit(). To end a run, call trainer.stop()."
        ) from None
    for tag, value in list(metrics.items()):
        try:
            metrics[str(tag)] = float(metrics.pop(tag))
        except (TypeError, ValueError):
            raise TrainingError(
                f"{name} set metrics[{tag!r}] to {value!r:.100}. Only numbers can be logged."
            ) from None
