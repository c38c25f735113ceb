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


def in_blocks(function: Callable[..., Tensor], *columns: Tensor) -> Tensor:
    """function(*columns), a value per row, on so few rows at a time that they stay in the cache."""
    rows = columns[0].shape[0]
    if rows <= 2 * BLOCK_ROWS:
        return function(*columns)
    padded = [tf.pad(column, [(0, -rows % BLOCK_ROWS), (0, 0)]) for column in columns]
    blocks = [tf.reshape(column, (-1, BLOCK_ROWS, column.shape[1])) for column in padded]
    return tf.reshape(for_each(lambda block: function(*block), blocks), [-1])[:rows]
