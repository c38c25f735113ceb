"""A Keras model or layer of the user's, in the place of the hidden layers."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_pg.backend import Tensor, keras, tf
from keras_pg.errors import UsageError
from keras_pg.policy import spaces, tensor_ops, user_graph
from keras_pg.policy.observations import ObservationEncoding
from keras_pg.policy.spaces import Tree
from keras_pg.seeding import seeded_globals
from keras_pg.settings.references import import_name

TRIAL_ROWS = 5


class UserNetwork:
    """Always runs with `training=False`: dropout or batch statistics would give the update another
    policy than the one that acted.
    """

    def __init__(self, reference: Any, observations: ObservationEncoding, seed: int) -> None:
        self.observations = observations
        rng = np.random.default_rng(seed)
        shapes: list[tuple[int, ...]] = [(observations.feature_count,)]
        shapes += [(*picture.sides, picture.channels) for picture in observations.pictures.values()]
        self.specs = [tf.TensorSpec((None, *shape)) for shape in shapes]
        trial = [tf.constant(rng.normal(size=(TRIAL_ROWS, *shape)), tf.float32) for shape in shapes]
        with seeded_globals(seed):  # Keras's initialisers take their seeds from Python's generator
            self.layer = _make(reference)
            together = self._try(trial)
        self.width: int = together.shape[1]
        self.variables = [*self.layer.trainable_variables, *self.layer.non_trainable_variables]
        apart = self._try([part[:2] for part in trial])
        if not np.allclose(apart, together[:2], atol=1e-3 * np.abs(together).max()):
            raise UsageError(
                "--network gives other features for the same observation from one call to the "
                "next, so the update would see another policy than the one that acted. Remove what "
                "forces training=True, draws noise or mixes the rows of a batch."
            )

    def __call__(self, numbers: Tensor, pictures: Mapping[str, Tensor]) -> Tensor:
        return _as_rows(self.layer(self._structured(numbers, *pictures.values()), training=False))

    def graph(self) -> np.ndarray:
        """The same function, for processes and programs that lack the user's code."""
        given, learned = len(self.specs), len(self.layer.trainable_variables)

        def features(*inputs: Tensor) -> Tensor:
            observation, weights = self._structured(*inputs[:given]), inputs[given:]
            outputs, _ = self.layer.stateless_call(
                weights[:learned], weights[learned:], observation, training=False
            )
            return _as_rows(outputs)

        weights = [tf.TensorSpec(variable.shape, variable.dtype) for variable in self.variables]
        return user_graph.serialise(features, [*self.specs, *weights])

    def _try(self, trial: list[Tensor]) -> np.ndarray:
        observation = self._structured(*trial)
        try:
            outputs = self.layer(observation, training=False)
        except Exception as error:
            shapes = tf.nest.map_structure(
                lambda part: str(("batch", *part.shape[1:])), observation
            )
            raise UsageError(f"--network cannot take inputs of shape {shapes}: {error}") from error
        if not tf.is_tensor(outputs) or outputs.shape[:1] != trial[0].shape[:1]:
            raise UsageError(
                f"--network gave {outputs!r:.200}. Return one tensor, with a row of features for "
                "each observation: keras-pg adds the heads."
            )
        return np.asarray(_as_rows(outputs))

    def _structured(self, numbers: Tensor, *pictures: Tensor) -> Tree:
        """Each Box in its own shape, and each discrete part as a one-hot row."""
        encoding, parts = self.observations, {}
        for (index, picture), pixels in zip(encoding.pictures.items(), pictures, strict=True):
            parts[encoding.parts[index][1]] = picture.as_declared(tensor_ops, pixels)
        choices = [encoding.parts[index][1] for index in encoding.places]
        flags = [leaf for _, leaf in encoding.parts if leaf not in (*choices, *parts)]
        start = 0
        for leaf in (*choices, *flags):
            one_hot = leaf.discrete and leaf not in flags
            width = int(leaf.options.sum()) if one_hot else leaf.size
            shape = (width,) if one_hot else leaf.shape or (1,)
            parts[leaf] = tf.reshape(numbers[:, start : start + width], (-1, *shape))
            start += width
        return spaces.map_leaves(parts.__getitem__, encoding.tree)


def _make(reference: Any) -> keras.Layer:
    found = import_name(reference)
    if isinstance(found, keras.Layer):  # each role needs its own, and the user's stays as it is
        kinds = {type(layer).__name__: type(layer) for layer in found._flatten_layers()}
        try:
            with keras.saving.custom_object_scope(kinds):
                made = copy.deepcopy(found)
        except Exception as error:
            raise UsageError(
                f"--network cannot be copied ({error!r:.200}). Give a function that makes it."
            ) from None
    else:
        try:
            made = found()
        except TypeError as error:
            raise UsageError(
                f"--network is called with no arguments, and failed: {error}"
            ) from error
    if not isinstance(made, keras.Layer):
        raise UsageError(f"--network made {made!r:.200}. Expected a Keras model or layer.")
    return made


def _as_rows(outputs: Tensor) -> Tensor:
    return tf.reshape(tf.cast(outputs, tf.float32), (-1, outputs.shape[1:].num_elements()))
