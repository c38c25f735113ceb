"""A user's network as a graph that takes its weights as inputs, and so needs none of their code."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from keras_pg.backend import Tensor, tf
from keras_pg.errors import UsageError
from keras_pg.policy import numpy_ops
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.numpy_ops import Array, Ops

GRAPH = "network/graph"  # its name among the weights
HARMLESS = {"Assert", "If", "While", "PartitionedCall", "StatefulPartitionedCall"}


def serialise(function: Callable[..., Tensor], specs: Sequence[tf.TensorSpec]) -> np.ndarray:
    """`function` takes the numbers, each picture and each weight, and gives the features."""
    named = [tf.TensorSpec(spec.shape, spec.dtype, f"input_{i}") for i, spec in enumerate(specs)]
    trace = tf.function(lambda *inputs: tf.identity(function(*inputs), "features"), autograph=False)
    graph = trace.get_concrete_function(*named)
    if graph.captured_inputs:
        raise UsageError(
            "--network reads a variable or tensor that is not among its weights. "
            "Create it with add_weight, or keep it as a NumPy array."
        )
    definition = graph.graph.as_graph_def()
    _require_pure(definition)
    return np.frombuffer(definition.SerializeToString(), np.uint8)


def bound_graphs(
    blueprint: Blueprint, xp: Ops, weights: Mapping[str, Array]
) -> dict[str, Callable[..., Array]]:
    graph = _imported(weights[GRAPH].tobytes())

    def call(own: list[Any], numbers: Array, pictures: Mapping[str, Array]) -> Array:
        features = graph(*map(tf.convert_to_tensor, (numbers, *pictures.values(), *own)))
        if xp is numpy_ops:
            return features.numpy()
        return tf.reshape(features, (-1, blueprint.user_features))

    layers: dict[str, Callable[..., Array]] = {}
    for role in ("shared",) if blueprint.shares_encoder else blueprint.trunks:
        own = [weights[name] for name in sorted(weights) if name.startswith(f"{role}_network/")]
        own = [*map(tf.constant, own)] if xp is numpy_ops else own
        layers[f"{role}_network"] = partial(call, own)
    return layers


@lru_cache(maxsize=8)
def _imported(serialised: bytes) -> Callable[..., Tensor]:
    definition = tf.compat.v1.GraphDef.FromString(serialised)
    _require_pure(definition)
    whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(definition, name=""), [])
    count = sum(node.op == "Placeholder" for node in definition.node)
    function: Callable[..., Tensor] = whole.prune(
        [f"input_{i}:0" for i in range(count)], "features:0"
    )
    return function


def _require_pure(definition: Any) -> None:
    """An operation with a state could draw random numbers, read a file or run Python."""
    nodes = [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    for kind in sorted({node.op for node in nodes} - HARMLESS):
        known = tf.raw_ops.__dict__.get(kind) and tf.Graph().op_def_for_type(kind)
        if "PyFunc" in kind or "File" in kind or (known and known.is_stateful):
            raise UsageError(
                f"--network uses {kind}, whose result is not decided by the observation and the "
                "weights, so the update would see another policy than the one that acted. "
                "Remove it."
            )
