"""Calls a tf.function on NumPy arrays, in less time than it takes to find its own trace."""

from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from keras_pg import compile_cache
from keras_pg.backend import compiler, context, execute, keras, tf

Call = Callable[[list[np.ndarray]], Any]


class Traced:
    """Functions with equal keys share their traces, each on its own `variables`, since XLA never
    frees what it has compiled. A key of None shares nothing.

    With `inline`, the graph runs on the caller's thread: waking another costs more than a small
    call does. It suits a single XLA call, or a graph with no loops.
    """

    shared: dict[Hashable, tuple[Any, list[int | None]]] = {}  # noqa: RUF012

    def __init__(
        self,
        function: Any,
        variables: Sequence[tf.Variable],
        key: Hashable,
        device: str,
        inline: bool,
    ) -> None:
        self.function, self.variables, self.key = function, variables, key
        self.device, self.inline = device, inline and device == "CPU:0"
        self._calls: dict[Hashable, Call] = {}

    def __call__(self, *arguments: Any) -> Any:
        arrays = keras.tree.flatten(arguments)
        shapes = tuple(array.shape for array in arrays)
        with tf.device(self.device):
            if shapes in self._calls:
                return self._calls[shapes](arrays)
            call = self._bind(tf.nest.map_structure(tf.constant, arguments), shapes)
            key = repr((self.key, shapes, compiler())) if self.key else None
            with compile_cache.compiling(key):
                self._calls[shapes] = call
                return call(arrays)

    def _bind(self, arguments: Sequence[Any], shapes: Hashable) -> Call:
        trace, captures = self._trace(arguments, shapes)
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR" * self.inline):
            runtime = context.context()
            options = tuple(chain(*runtime.function_call_options.as_attrs().items()))
        name, count, device = trace.name.decode(), len(trace.outputs), runtime.device_name

        def call(arrays: list[np.ndarray]) -> Any:
            tensors = [tf.__internal__.EagerTensor(array, device) for array in arrays]
            outputs = execute.execute(name, count, tensors + captures, options, runtime)
            if not count:
                return None
            return keras.tree.pack_sequence_as(
                trace.structured_outputs, [output.numpy() for output in outputs]
            )

        return call

    def _trace(self, arguments: Sequence[Any], shapes: Hashable) -> tuple[Any, list[Any]]:
        """The graph, and the tensors to give it in place of those that it captured."""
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
        return trace, [
            captured if place is None else handles[place]
            for captured, place in zip(trace.captured_inputs, places, strict=True)
        ]
