"""TensorFlow and Keras, imported quietly. The package takes both from here."""

import gc
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from keras_pg.errors import UsageError

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ["KERAS_BACKEND"] = "tensorflow"

# The import makes a million lasting objects, which the collector would scan again and again.
_was_collecting = gc.isenabled()
gc.disable()
try:
    import keras
    import tensorflow as tf
finally:
    gc.freeze()
    if _was_collecting:
        gc.enable()

__all__ = ["Tensor", "compiled", "direct", "keras", "tf", "use_cpu"]

Tensor = tf.Tensor

# AVX-512, where there is any. XLA aborts on a flag that it lacks, hence the version.
if tf.__version__.startswith(("2.20.", "2.21.", "2.22.")):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")

# The traced code has no Python branches on tensors, and AutoGraph would slow the start.
compiled = tf.function(jit_compile=True, autograph=False)

if keras.backend.backend() != "tensorflow":
    raise UsageError(
        f"Keras is already loaded with the {keras.backend.backend()} backend. "
        "Set KERAS_BACKEND=tensorflow before importing it."
    )


def direct(function: Any) -> Callable[..., Any]:
    """Calls a tf.function on arrays. It is far slower to convert them and find its trace itself."""
    traces: dict[tuple, Any] = {}

    def call(*arguments: Any) -> Any:
        tensors = tf.nest.map_structure(
            lambda value: value if isinstance(value, Tensor) else tf.constant(value), arguments
        )
        shapes = tuple(tensor.shape for tensor in tf.nest.flatten(tensors))
        if shapes not in traces:
            traces[shapes] = function.get_concrete_function(*tensors)
        return traces[shapes](*tensors)

    return call


def use_cpu(threads: int) -> None:
    """Networks this small belong on the CPU. If TensorFlow has started, its set-up stays."""
    with suppress(RuntimeError):
        tf.config.set_visible_devices([], "GPU")
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)
