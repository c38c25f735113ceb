"""SOAP (Vyas et al., 2024): Adam, along the axes on which a layer's gradients are uncorrelated."""

from typing import Any, NamedTuple

from keras_pg.backend import Tensor, keras, tf

WIDEST = 400  # a longer side keeps its own axes, since finding others costs its cube


class Side(NamedTuple):
    """The rows or the columns of a matrix."""

    covariance: keras.Variable  # the running G Gᵀ or Gᵀ G
    axes: keras.Variable  # its eigenvectors, as `realign` last found them


class Soap(keras.optimizers.Optimizer):
    """For matrices. It is Adam until the first `realign`, which is due every few dozen steps."""

    def __init__(
        self,
        learning_rate: float = 1e-3,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        epsilon: float = 1e-7,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        # Both moments are held in the rotated axes.
        self.moments = [
            [self.add_variable_from_reference(matrix, name) for name in ("momentum", "velocity")]
            for matrix in variables
        ]
        self.sides = [[self._side(matrix, axis) for axis in (0, 1)] for matrix in variables]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index, count = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        (momentum, velocity), sides = self.moments[index], self.sides[index]
        for axis, side in enumerate(sides):
            if side:
                product = tf.tensordot(gradient, gradient, [[1 - axis], [1 - axis]])
                side.covariance.assign_add((1 - self.beta_2) * (product - side.covariance))
        axes = [side.axes if side else None for side in sides]
        rotated = rotate(gradient, axes)
        momentum.assign_add((1 - self.beta_1) * (rotated - momentum))
        velocity.assign_add((1 - self.beta_2) * (tf.square(rotated) - velocity))
        rate = learning_rate * tf.sqrt(1 - self.beta_2**count) / (1 - self.beta_1**count)
        step = rate * momentum / (tf.sqrt(velocity) + self.epsilon)
        self.assign_sub(variable, rotate(step, axes, back=True))

    def realign(self) -> None:
        """Finds the axes again, and carries the moments over. XLA is slow at this."""
        for (momentum, velocity), sides in zip(self.moments, self.sides, strict=True):
            turns = [_turn(side) if side else None for side in sides]
            momentum.assign(rotate(momentum, turns))
            velocity.assign(rotate(velocity, [t if t is None else tf.square(t) for t in turns]))

    def get_config(self) -> dict[str, Any]:
        own = {"beta_1": self.beta_1, "beta_2": self.beta_2, "epsilon": self.epsilon}
        return dict(super().get_config(), **own)

    def _side(self, matrix: keras.Variable, axis: int) -> Side | None:
        size, name = matrix.shape[axis], f"{matrix.name}_{('rows', 'columns')[axis]}"
        if not 1 < size <= WIDEST:
            return None
        return Side(
            self.add_variable((size, size), "zeros", name=f"{name}_covariance"),
            self.add_variable((size, size), "identity", name=f"{name}_axes"),
        )


def rotate(matrix: Tensor, axes: list[Any], back: bool = False) -> Tensor:
    """Lᵀ M R, or L M Rᵀ on the way back. None stands for the identity."""
    left, right = axes
    if left is not None:
        matrix = tf.matmul(left, matrix, transpose_a=not back)
    return matrix if right is None else tf.matmul(matrix, right, transpose_b=back)


def _turn(side: Side) -> Tensor:
    """Gives the side its new axes, and returns their overlaps with the old ones."""
    _, axes = tf.linalg.eigh(side.covariance)
    overlaps = tf.matmul(side.axes, axes, transpose_a=True)
    side.axes.assign(axes)
    return overlaps
