"""Steps whose size is measured by how far they move the policy: KL(π_old ‖ π) ≤ max_kl."""

from collections.abc import Callable, Sequence

from keras_pg.backend import Tensor, keras, tf
from keras_pg.learning.descent import as_vector, assign_vector

Variables = Sequence[keras.Variable]

SHRINK, MOST_TRIES = 0.7, 20
DAMPING, CONJUGATE_STEPS = 0.1, 10


def natural_step(
    loss: Callable[[], Tensor], kl: Callable[[], Tensor], variables: Variables, max_kl: Tensor
) -> Tensor:
    """TRPO (Schulman et al., 2015): along F⁻¹ g, as far as ½ xᵀ F x = max_kl. Gives the loss."""
    with tf.GradientTape() as tape:
        before = loss()
    gradient = _gradient(tape, before, variables)

    def damped(vector: Tensor) -> Tensor:
        return fisher_product(kl, variables, vector) + DAMPING * vector

    direction = conjugate_gradients(damped, gradient)
    curvature = tf.reduce_sum(direction * gradient)  # xᵀ F x, since F x = g
    move = -direction * tf.sqrt(tf.math.divide_no_nan(2 * max_kl, tf.maximum(curvature, 0)))
    line_search(variables, as_vector(variables), move, lambda: (kl() <= max_kl) & (loss() < before))
    return before


def fisher_product(kl: Callable[[], Tensor], variables: Variables, vector: Tensor) -> Tensor:
    """F v = ∇(∇KL · v), because at π = π_old the KL's Hessian is the Fisher matrix."""
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            distance = kl()
        slope = tf.reduce_sum(_gradient(inner, distance, variables) * vector)
    return _gradient(outer, slope, variables)


def conjugate_gradients(
    product: Callable[[Tensor], Tensor], target: Tensor, steps: int = CONJUGATE_STEPS
) -> Tensor:
    """The x with A x = target, from products A v alone."""

    def improve(solution: Tensor, residual: Tensor, direction: Tensor) -> tuple[Tensor, ...]:
        image, error = product(direction), tf.reduce_sum(tf.square(residual))
        length = tf.math.divide_no_nan(error, tf.reduce_sum(direction * image))
        residual -= length * image
        kept = tf.math.divide_no_nan(tf.reduce_sum(tf.square(residual)), error)
        return solution + length * direction, residual, residual + kept * direction

    start = tf.zeros_like(target), target, target
    return tf.while_loop(lambda *_: True, improve, start, maximum_iterations=steps)[0]


def line_search(
    variables: Variables, start: Tensor, move: Tensor, acceptable: Callable[[], Tensor]
) -> None:
    """Leaves the variables at the longest acceptable share of `move`, or else at `start`."""

    def attempt(share: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        assign_vector(variables, start + share * move)
        found = acceptable()
        return tf.where(found, share, SHRINK * share), found

    share, found = tf.while_loop(
        lambda _, found: tf.logical_not(found), attempt, (1.0, False), maximum_iterations=MOST_TRIES
    )
    assign_vector(variables, start + tf.where(found, share, 0.0) * move)


def _gradient(tape: tf.GradientTape, value: Tensor, variables: Variables) -> Tensor:
    sources = [variable.value for variable in variables]
    return as_vector(tape.gradient(value, sources, unconnected_gradients="zero"))
