"""The SavedModel: raw observations in, legal actions out, with TensorFlow alone."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_pg.backend import Tensor, tf
from keras_pg.errors import TrainingError
from keras_pg.policy import spaces, tensor_ops
from keras_pg.policy.distributions import sample
from keras_pg.policy.inference import Policy
from keras_pg.policy.observations import name_of
from keras_pg.policy.spaces import Leaf, Tree
from keras_pg.runs.files import write_archive
from keras_pg.runs.folder import NUMPY_POLICY


def export(policy: Policy, target: Path, facts: dict[str, Any]) -> None:
    """Builds the model beside `target`, which is replaced only by a whole one."""
    new, old = (target.with_name(f".{target.name}.{age}") for age in ("new", "old"))
    shutil.rmtree(new, ignore_errors=True)
    try:
        tf.saved_model.save(_module(policy), str(new), signatures=_serving_signature(policy))
        (new / NUMPY_POLICY).parent.mkdir()
        write_archive(new / NUMPY_POLICY, policy.to_arrays(), facts)
        if target.exists():
            shutil.rmtree(old, ignore_errors=True)
            target.rename(old)
        new.rename(target)
    except tf.errors.OpError as error:
        raise TrainingError(f"Cannot write {target}: {error.message}") from None
    finally:
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def _module(policy: Policy) -> tf.Module:
    """The weights are constants, so an endpoint outlives the object that it was loaded with."""

    def act(observation: Tree) -> Tree:
        return _answer(policy, observation, lambda rows: _actions(policy, rows, None))

    def draw(observation: Tree, seed: Tensor) -> Tree:
        return _answer(policy, observation, lambda rows: _actions(policy, rows, seed))

    def value(observation: Tree) -> Tensor:
        return _answer(policy, observation, lambda rows: policy.values(rows, tensor_ops))

    # With no declared shape, one endpoint takes one observation or a batch.
    spec = spaces.map_leaves(
        lambda leaf: tf.TensorSpec(None, _dtype(leaf)), policy.observations.tree
    )
    module = tf.Module()
    module.act = tf.function(act, [spec], autograph=False)
    module.sample = tf.function(draw, [spec, tf.TensorSpec((), tf.int64)], autograph=False)
    if policy.has_value:
        module.value = tf.function(value, [spec], autograph=False)
    return module


def _serving_signature(policy: Policy) -> Any:
    parts = list(spaces.leaves(policy.observations.tree))
    names = _flat_names("observation", policy.observations.tree)
    specs = [
        tf.TensorSpec((None, *leaf.shape), _dtype(leaf), name)
        for (_, leaf), name in zip(parts, names, strict=True)
    ]

    def serve(*values: Tensor) -> dict[str, Tensor]:
        actions = _actions(policy, _rows(policy, list(values)), None)
        outputs = (action for _, action in spaces.leaves(actions))
        return dict(zip(_flat_names("action", policy.actions.tree), outputs, strict=True))

    return tf.function(serve, autograph=False).get_concrete_function(*specs)


def _flat_names(root: str, tree: Tree) -> list[str]:
    """A signature cannot nest, and its names allow only ASCII letters, digits and `_`."""
    joined = ("_".join((root, *map(str, path))) for path, _ in spaces.leaves(tree))
    names = [re.sub(r"\W", "_", name, flags=re.ASCII).lower() for name in joined]
    return names if len(set(names)) == len(names) else [f"{root}_{i}" for i in range(len(names))]


def _dtype(leaf: Leaf) -> tf.DType:
    return tf.int64 if leaf.discrete else tf.float32


def _answer(policy: Policy, observation: Tree, respond: Callable[[Tensor], Tree]) -> Tree:
    """Checks shapes, and gives the response the same batch axis as the observation, or none."""
    parts = policy.observations.parts
    values = [spaces.part_at(observation, path) for path, _, _ in parts]
    batch = tf.shape(values[0])[: tf.cast(tf.rank(values[0]) > len(parts[0][1].shape), tf.int32)]
    checks = []
    for (path, leaf, _), value in zip(parts, values, strict=True):
        found, expected = tf.shape(value), _extend(batch, leaf.shape)
        same = tf.reduce_all(_padded(found) == _padded(expected))
        message = f"{name_of(path)} must have shape {leaf.shape}, or be a batch of that, but has"
        checks.append(tf.Assert(same, [message, found], summarize=8))
    with tf.control_dependencies(checks):
        response = respond(_rows(policy, values))
    return spaces.map_leaves(
        lambda part: tf.reshape(part, _extend(batch, part.shape[1:])), response
    )


def _extend(batch: Tensor, shape: tuple[int, ...]) -> Tensor:
    return tf.concat([batch, tf.constant(list(shape), tf.int32)], axis=0)


def _padded(shape: Tensor) -> Tensor:
    """Lets shapes of different ranks be compared."""
    return tf.concat([shape, tf.fill([16], -1)], axis=0)[:16]


def _rows(policy: Policy, values: list[Tensor]) -> Tensor:
    encoding = policy.observations
    rows = encoding.join(values, tensor_ops)
    # A comparison converts to TFLite and ONNX, as is_finite does not. NaN fails it too.
    legal = tf.reduce_all(tf.abs(rows) <= tf.float32.max)
    if encoding.options.size:
        chosen = rows[:, encoding.reals :]
        legal &= tf.reduce_all((chosen >= 0) & (chosen < encoding.options.astype(np.float32)))
    message = "observation must be finite, with every discrete value inside its space"
    with tf.control_dependencies([tf.raw_ops.Assert(condition=legal, data=[message])]):
        return tf.identity(rows)


def _actions(policy: Policy, rows: Tensor, seed: Tensor | None) -> Tree:
    actions, noise = policy.actions, None
    if seed is not None:
        count = tf.shape(rows)[0]
        normal = tf.random.stateless_normal((count, actions.gaussians), tf.stack([seed, 0]))
        uniform = tf.random.stateless_uniform(
            (count, actions.gumbels), tf.stack([seed, 1]), 1e-20, 1
        )
        noise = tf.concat([normal, -tf.math.log(-tf.math.log(uniform))], axis=1)
    return actions.decode(
        sample(policy.distribution(rows, tensor_ops), noise, tensor_ops), tensor_ops
    )
