"""keras-pg: policy gradients for TensorFlow and Keras."""

import importlib
from typing import TYPE_CHECKING, Any

from keras_pg.version import __version__

if TYPE_CHECKING:
    from keras_pg.algorithms import Algorithm
    from keras_pg.collection.twins import Twin
    from keras_pg.errors import TrainingError, UsageError
    from keras_pg.experiments.evaluate import evaluate
    from keras_pg.runs.folder import load
    from keras_pg.settings.config import Config
    from keras_pg.training.api import train
    from keras_pg.training.trainer import Trainer

__all__ = [
    "Algorithm",
    "Config",
    "Trainer",
    "TrainingError",
    "Twin",
    "UsageError",
    "__version__",
    "evaluate",
    "load",
    "train",
]

# Imported on first use, so that `load` and the command line start without TensorFlow.
_HOMES = {
    "Algorithm": "algorithms",
    "Config": "settings.config",
    "Trainer": "training.trainer",
    "TrainingError": "errors",
    "Twin": "collection.twins",
    "UsageError": "errors",
    "evaluate": "experiments.evaluate",
    "load": "runs.folder",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'keras_pg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"keras_pg.{_HOMES[name]}"), name)
