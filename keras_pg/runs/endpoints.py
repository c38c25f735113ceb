"""What a SavedModel can be asked: raw observations in, legal actions out, by TensorFlow alone."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keras_pg.backend import Tensor, tf
from keras_pg.policy import spaces, tensor_ops
from keras_pg.policy.inference import Policy, call_to_use, needs_mask, needs_state
from keras_pg.policy.network import Network
from keras_pg.policy.observations import Inputs
from keras_pg.policy.spaces import Tree

LEFT_OUT = -1.0  # an argument's default; None is no tensor
ANY_FLOATS, SEED = tf.TensorSpec(None, tf.float32), tf.TensorSpec((), tf.int64)


class Endpoints:
    """The weights are constants, so an endpoint outlives the object that it was loaded with."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.blueprint, self.encoding = policy, policy.blueprint, policy.observations
        self.state_size = policy.blueprint.state_size

    def module(self) -> tf.Module:
        def act(observation: Tree, mask: Any = LEFT_OUT) -> Tree:
            return self._answer(self._step, observation, None, mask)[0]

        def sample(observation: Tree, seed: Tensor, mask: Any = LEFT_OUT) -> Tree:
            return self._answer(self._step, observation, None, mask, seed)[0]

        def step(observation: Tree, state: Any = LEFT_OUT, mask: Any = LEFT_OUT) -> Any:
            return self._answer(self._step, observation, state, mask)

        def sample_step(observation: Tree, state: Any, seed: Tensor, mask: Any = LEFT_OUT) -> Any:
            return self._answer(self._step, observation, state, mask, seed)

        def value(observation: Tree, mask: Any = LEFT_OUT) -> Tensor:
            return self._answer(self._value, observation, None, mask)

        def initial_state() -> Tensor:
            return tf.zeros(self.state_size)

        # With no declared shape, one endpoint takes one observation or a batch.
        shown = spaces.map_leaves(
            lambda x: tf.TensorSpec(None, self.encoding.dtype_of(x)), self.encoding.tree
        )
        specs: dict[Any, list[Any]] = {
            act: [shown, ANY_FLOATS],
            sample: [shown, SEED, ANY_FLOATS],
            step: [shown, ANY_FLOATS, ANY_FLOATS],
            sample_step: [shown, ANY_FLOATS, SEED, ANY_FLOATS],
            initial_state: [],
        }
        module = tf.Module()
        for call, spec in (specs | ({value: specs[act]} if self.policy.has_value else {})).items():
            setattr(module, call.__name__, tf.function(call, spec, autograph=False))
        return module

    def signature(self) -> Any:
        """For serving and the converters: flat names, and a batch axis that is always there."""
        names = flat_names("observation", self.encoding.tree)
        specs = [
            tf.TensorSpec((None, *leaf.shape), self.encoding.dtype_of(leaf), name)
            for (_, leaf), name in zip(self.encoding.parts, names, strict=True)
        ]
        if self.state_size:
            specs.append(tf.TensorSpec((None, self.state_size), tf.float32, "state"))
        if self.encoding.mask and self.encoding.takes_mask:
            specs.append(tf.TensorSpec((None, self.encoding.mask.size), tf.float32, "mask"))

        def serve(*values: Tensor) -> dict[str, Tensor]:
            state = values[len(names)] if self.state_size else None
            actions, state = self._step(self._inputs(values[: len(names)], values[-1]), state, None)
            outputs = (action for _, action in spaces.leaves(actions))
            named = dict(zip(flat_names("action", self.policy.actions.tree), outputs, strict=True))
            return named | ({"next_state": state} if self.state_size else {})

        return tf.function(serve, specs, autograph=False)

    def _answer(
        self,
        respond: Callable[..., Tree],
        observation: Tree,
        state: Any,
        mask: Tensor,
        seed: Any = None,
    ) -> Tree:
        """Checks shapes, and gives the response the same batch axis as the observation, or none."""
        blueprint, parts, drawn = self.blueprint, self.encoding.parts, seed is not None
        values = [spaces.part_at(observation, path) for path, _ in parts]
        batch = tf.shape(values[0])[
            : tf.cast(tf.rank(values[0]) > len(parts[0][1].shape), tf.int32)
        ]

        def require(value: Tensor, shape: tuple[int, ...], name: str, advice: str = "") -> Any:
            same = tf.reduce_all(_padded(tf.shape(value)) == _padded(_extend(batch, shape)))
            message = f"{advice}{name} must have shape {shape}, or be a batch of that, but has"
            return tf.Assert(same, [message, tf.shape(value)], summarize=8)

        checks = [
            require(value, leaf.shape, spaces.name_of(path))
            for (path, leaf), value in zip(parts, values, strict=True)
        ]
        if self.state_size:
            state = (
                tf.compat.v1.placeholder_with_default(LEFT_OUT, None) if state is None else state
            )
            advice = needs_state(blueprint, drawn) + "\n"
            checks.append(require(state, (self.state_size,), "state", advice))
        if self.encoding.mask and self.encoding.takes_mask:
            advice = needs_mask(blueprint, drawn) + "\n"
            checks.append(require(mask, (self.encoding.mask.size,), "mask", advice))
        elif not self.encoding.mask:
            message = f"This policy was trained with no mask. Call: {call_to_use(blueprint, drawn)}"
            checks.append(tf.Assert(tf.rank(mask) == 0, [message]))
        with tf.control_dependencies(checks):
            response = respond(self._inputs(values, mask), state, seed)
        return spaces.map_leaves(lambda x: tf.reshape(x, _extend(batch, x.shape[1:])), response)

    def _inputs(self, values: Sequence[Tensor], mask: Tensor) -> Inputs:
        encoding = self.encoding
        inputs = encoding.join(tensor_ops, values)
        rows = inputs["numbers"]
        # A comparison converts to TFLite and ONNX, as is_finite does not. NaN fails it too.
        legal = [tf.abs(tf.cast(x, tf.float32)) <= tf.float32.max for x in inputs.values()]
        if encoding.options.size:
            chosen = rows[:, encoding.reals :]
            legal += [chosen >= 0, chosen < encoding.options.astype(np.float32)]
        message = "observation must be finite, with every discrete value inside its space"
        if encoding.mask:
            if encoding.takes_mask:
                inputs["mask"] = tf.reshape(mask, (-1, encoding.mask.size)) != 0
            choices = tf.split(inputs["mask"], list(encoding.mask.options), axis=1)
            legal += [tf.reduce_any(options, axis=1) for options in choices]
            message += ", and its mask must allow something"
        sound = tf.reduce_all(tf.stack([tf.reduce_all(part) for part in legal]))
        with tf.control_dependencies([tf.raw_ops.Assert(condition=sound, data=[message])]):
            return {name: tf.identity(part) for name, part in inputs.items()}

    def _network(self) -> Network:
        return Network(self.blueprint, tensor_ops, self.policy.weights)

    def _step(self, inputs: Inputs, state: Any, seed: Tensor | None) -> tuple[Tree, Tensor]:
        actions, count, size = self.policy.actions, tf.shape(inputs["numbers"])[0], self.state_size
        noise = None if seed is None else actions.noise(tensor_ops, _Stateless(seed), count)
        state = tf.reshape(state, (-1, size)) if size else tf.zeros((count, 0))
        samples, state = self._network().act(inputs, state, noise)
        return actions.decode(tensor_ops, samples), state

    def _value(self, inputs: Inputs, *_: Any) -> Tensor:
        return self._network().state_value(inputs)


class _Stateless:
    """The two methods of a NumPy generator that heads draw their noise with."""

    def __init__(self, seed: Tensor) -> None:
        self.seed = seed

    def standard_normal(self, shape: tuple[Any, ...], _: Any) -> Tensor:
        return tf.random.stateless_normal(shape, tf.stack([self.seed, 0]))

    def random(self, shape: tuple[Any, ...], _: Any) -> Tensor:
        return tf.random.stateless_uniform(shape, tf.stack([self.seed, 1]))


def flat_names(root: str, tree: Tree) -> list[str]:
    """A signature cannot nest, and its names allow only ASCII letters, digits and `_`."""
    joined = ("_".join((root, *map(str, path))) for path, _ in spaces.leaves(tree))
    names = [re.sub(r"\W", "_", name, flags=re.ASCII).lower() for name in joined]
    return names if len(set(names)) == len(names) else [f"{root}_{i}" for i in range(len(names))]


def _extend(batch: Tensor, shape: Sequence[int]) -> Tensor:
    return tf.concat([batch, tf.constant(list(shape), tf.int32)], axis=0)


def _padded(shape: Tensor) -> Tensor:
    """Lets shapes of different ranks be compared."""
    return tf.concat([shape, tf.fill([16], -1)], axis=0)[:16]
