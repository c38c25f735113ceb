"""A memory cell over a window of steps, with backpropagation through time."""

from collections.abc import Callable, Sequence

from keras_pg.backend import Tensor, tf
from keras_pg.policy.layers import Layer

Cell = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], Tensor]  # works unit by unit


def unroll(
    cell: Cell, recurrent: Sequence[Layer], gates: Sequence[Tensor], state: Tensor, first: Tensor
) -> Tensor:
    """The state after each of L · B rows, from `state` [B, size], restarting where `first` is 1.

    A tape would take the weights' gradients step by step. Here only the state's goes back through
    the steps, and the weights get theirs from all rows at once, which is twice as fast.
    """
    size, kept = state.shape[-1], 1 - first[:, :, None]

    def by_step(rows: Tensor) -> Tensor:
        return tf.reshape(rows, (*first.shape, size))

    def shares(state: Tensor) -> list[Tensor]:
        return [layer(state) for layer in recurrent]

    def forward(state: Tensor, step: Sequence[Tensor]) -> Tensor:
        state *= step[0]
        return cell(step[1:], shares(state), state)

    states = tf.stop_gradient(tf.scan(forward, [kept, *map(by_step, gates)], state))
    before = tf.reshape(kept * tf.concat([state[None], states[:-1]], axis=0), (-1, size))
    sources = [before, *shares(before)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        after = cell(gates, sources[1:], before)
    slopes = tape.gradient(after, sources, unconnected_gradients="zero")  # of each unit's h′

    def backward(later: Tensor, step: Sequence[Tensor]) -> Tensor:
        """δₜ = ∂loss/∂hₜ + δₜ₊₁ ∂hₜ₊₁/∂hₜ"""
        own, direct, *indirect = step
        with tf.GradientTape() as tape:
            tape.watch(later)
            linear = shares(later)
        return own + later * direct + tape.gradient(linear, later, [later * s for s in indirect])

    @tf.custom_gradient
    def passing_back(after: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        def gradient(own: Tensor) -> Tensor:
            ahead = [tf.pad((kept * by_step(s))[1:], [(0, 1), (0, 0), (0, 0)]) for s in slopes]
            total = tf.scan(backward, [by_step(own), *ahead], tf.zeros_like(state), reverse=True)
            return tf.reshape(total, (-1, size))

        return tf.reshape(states, (-1, size)), gradient

    return passing_back(after)
