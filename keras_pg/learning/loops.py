"""Loops inside the graph, which are traced once however many rounds they take."""

from collections.abc import Callable
from typing import Any

from keras_pg.backend import Tensor, tf

BLOCK_ROWS = 1024


def for_each(function: Callable[[Any], Tensor], items: Any) -> Tensor:
    """Runs along the first axis of a tensor, or of all tensors in a structure."""
    if tf.nest.flatten(items)[0].shape[0] == 1:
        return function(tf.nest.map_structure(lambda part: part[0], items))[None]
    return tf.map_fn(function, items, parallel_iterations=1, fn_output_signature=tf.float32)


def in_blocks(function: Callable[..., Tensor], *columns: Any, block: int = BLOCK_ROWS) -> Tensor:
    """function(*columns), row by row, on so few rows at a time that they stay in the cache."""
    rows = tf.nest.flatten(columns)[0].shape[0]
    if rows <= 2 * block:
        return function(*columns)

    def split(column: Tensor) -> Tensor:
        padded = tf.pad(column, [(0, -rows % block), *[(0, 0)] * (len(column.shape) - 1)])
        return tf.reshape(padded, (padded.shape[0] // block, block, *column.shape[1:]))

    results = for_each(lambda own: function(*own), tf.nest.map_structure(split, columns))
    return tf.reshape(results, (-1, *results.shape[2:]))[:rows]
