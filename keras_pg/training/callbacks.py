"""The user's functions, as hooks of the outer loop."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from keras_pg.errors import TrainingError, UsageError
from keras_pg.settings.config import Config
from keras_pg.settings.references import import_name, recorded_name

Callback = Callable[[Any, dict[str, float]], None]


def load_callbacks(config: Config) -> list[Callback]:
    """A class is made once for each command, with no arguments."""
    hooks: list[Callback] = []
    for reference in config.callback:
        found, name = import_name(reference), recorded_name(reference)
        try:
            function: Any = found() if inspect.isclass(found) else found
            inspect.signature(function).bind("trainer", "metrics")
        except TypeError as error:
            raise UsageError(
                f"--callback {name}: {error}. Expected a function of (trainer, metrics), or a "
                "class that takes no arguments and has such a __call__."
            ) from None
        hooks.append(partial(_checked, function, name))
    return hooks


def _checked(function: Callback, name: str, trainer: Any, metrics: dict[str, Any]) -> None:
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
