"""TensorFlow and Keras, with their threads, their device and XLA's settings."""

import gc
import os
from contextlib import suppress
from functools import cache
from typing import TypeAlias

from keras_pg import compile_cache
from keras_pg.errors import UsageError
from keras_pg.importing import environment, put_off, quick_and_quiet
from keras_pg.version import __version__

__all__ = ["context", "execute", "keras", "tf"]

with (
    quick_and_quiet(),
    environment(KERAS_BACKEND="tensorflow"),
    put_off("scipy.signal"),  # Keras spends a second on these, for its audio and its galleries
    put_off("matplotlib.pyplot"),
):
    import keras
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.ops.gen_xla_ops import xla_optimization_barrier
    from tensorflow.python.eager import context, execute

if keras.backend.backend() != "tensorflow":
    raise UsageError(
        f"Keras is already loaded with the {keras.backend.backend()} backend. "
        "Set KERAS_BACKEND=tensorflow before importing it."
    )

Tensor: TypeAlias = tf.Tensor

# The traced code has no Python branches on tensors, and AutoGraph would slow the start.
compiled = tf.function(jit_compile=True, autograph=False)
# Inside XLA, keeps a tensor from being folded into the operation that reads it.
written_out = tf.grad_pass_through(lambda tensor: xla_optimization_barrier([tensor])[0])

_xla_settings: dict[str, str] = {}  # environment variables, which XLA reads once


def start(threads: int | None) -> int:
    """Gives the threads that TensorFlow uses. It takes a wish only before its first operation."""
    pools = tf.config.threading
    if threads:
        with suppress(RuntimeError):
            pools.set_intra_op_parallelism_threads(threads)
            pools.set_inter_op_parallelism_threads(threads)
    _start_xla()
    return _threads()


def compiler() -> tuple[object, ...]:
    """All that compiled code depends on, but for its graph and the machine."""
    return __version__, tf.__version__, _xla_settings.get("XLA_FLAGS"), _threads()


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return tf.config.threading.get_intra_op_parallelism_threads() or cores or 1


def take_over(device: str) -> None:
    """What only a program that owns its process may do."""
    gc.freeze()  # or the collector would scan TensorFlow's million objects again and again
    if device == "cpu":
        if "TF_XLA_FLAGS" not in os.environ and not _start_xla.cache_info().currsize:
            _xla_settings["TF_XLA_FLAGS"] = compile_cache.xla_flags()
        with suppress(RuntimeError), environment(**_xla_settings):
            tf.config.set_visible_devices([], "GPU")


def device_of(kind: str) -> str:
    found = tf.config.list_logical_devices(kind.upper()) if kind != "cpu" else None
    if found == []:
        raise UsageError(
            "--device gpu: TensorFlow sees no GPU. Check the driver and "
            'pip install "tensorflow[and-cuda]", or use --device cpu.'
        )
    return str(found[0].name) if found else "CPU:0"


@cache
def _start_xla() -> None:
    """XLA reads its flags once. It aborts on one that it lacks, hence the versions."""
    known = tf.__version__.startswith(("2.21.", "2.22."))
    widest = "--xla_cpu_prefer_vector_width=512" if known else ""
    _xla_settings["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", widest)
    with environment(**_xla_settings), tf.device("CPU:0"), compile_cache.compiling(None):
        compiled(lambda value: -value)(tf.constant(1.0))
