"""TensorFlow and Keras, with XLA's settings and a quick way to call what it compiles."""

import gc
import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

from keras_pg import compile_cache
from keras_pg.errors import UsageError
from keras_pg.importing import environment, put_off, quick_and_quiet
from keras_pg.version import __version__

__all__ = ["Tensor", "Traced", "compiled", "device_of", "keras", "start", "take_over", "tf"]


with (
    quick_and_quiet(),
    environment(KERAS_BACKEND="tensorflow"),
    put_off("scipy.signal"),  # Keras spends a second on these, for its audio and its galleries
    put_off("matplotlib.pyplot"),
):
    import keras
    import tensorflow as tf

if keras.backend.backend() != "tensorflow":
    raise UsageError(
        f"Keras is already loaded with the {keras.backend.backend()} backend. "
        "Set KERAS_BACKEND=tensorflow before importing it."
    )

Tensor: TypeAlias = tf.Tensor

# The traced code has no Python branches on tensors, and AutoGraph would slow the start.
compiled = tf.function(jit_compile=True, autograph=False)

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


class Traced:
    """Calls a tf.function on arrays, in less time than it takes to find its own trace.

    Functions with equal keys share their traces, each on its own `variables`, since XLA never
    frees what it has compiled. A key of None shares nothing.
    """

    shared: dict[Hashable, tuple[Any, list[int | None]]] = {}  # noqa: RUF012

    def __init__(
        self, function: Any, variables: Sequence[tf.Variable], key: Hashable, device: str = "CPU:0"
    ) -> None:
        self.function, self.variables, self.key, self.device = function, variables, key, device
        self._calls: dict[Hashable, Callable[[list[Tensor]], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        with tf.device(self.device):
            tensors = [tf.constant(array) for array in tf.nest.flatten(arguments)]
            shapes = tuple(tensor._shape_tuple() for tensor in tensors)
            if shapes in self._calls:
                return self._calls[shapes](tensors)
            call = self._bind(tf.nest.pack_sequence_as(arguments, tensors), shapes)
            compiler = __version__, tf.__version__, _xla_settings.get("XLA_FLAGS"), _threads()
            with compile_cache.compiling(repr((self.key, shapes, compiler)) if self.key else None):
                self._calls[shapes] = call
                return call(tensors)

    def _bind(self, arguments: Sequence[Any], shapes: Hashable) -> Callable[[list[Tensor]], Any]:
        handles = [variable.handle for variable in self.variables]
        key = self.key, self.device, shapes
        if key in self.shared:
            trace, places = self.shared[key]
        else:
            trace = self.function.get_concrete_function(*arguments)
            index = {id(handle): place for place, handle in enumerate(handles)}
            places = [index.get(id(captured)) for captured in trace.captured_inputs]
            own = sum(captured.dtype == tf.resource for captured in trace.captured_inputs)
            if self.key is not None:
                assert own == len(places) - places.count(None), "a variable is not listed"
                self.shared[key] = trace, places
        captures = [
            captured if place is None else handles[place]
            for captured, place in zip(trace.captured_inputs, places, strict=True)
        ]
        return lambda tensors: trace._call_flat(tensors, captures)
