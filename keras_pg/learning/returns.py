"""Returns. All arrays are [T, N]."""

from keras_pg.backend import Tensor, tf
from keras_pg.learning.shapes import require_alike


def lambda_returns(
    *, rewards: Tensor, discounts: Tensor, next_values: Tensor, continues: Tensor, lambda_: Tensor
) -> Tensor:
    """G = r + γ ((1 − λ) V(s′) + λ G′), from Sutton and Barto, chapter 12.

    λ = 0 is the one-step TD target, λ = 1 the Monte Carlo or n-step return, and G − V(s) is GAE.
    `discounts` is 0 where nothing follows the step. `continues` is 0 where the next row is not the
    same episode's next step, so that V(s′) stands in for all of G′.
    """
    require_alike(2, rewards=rewards, discounts=discounts, values=next_values, continues=continues)
    if not tf.is_tensor(lambda_) and lambda_ == 0:
        return rewards + discounts * next_values
    traces = lambda_ * continues
    known = rewards + discounts * (1 - traces) * next_values
    return tf.scan(
        lambda later, step: step[0] + step[1] * later,
        (known, discounts * traces),
        initializer=tf.zeros_like(rewards[0]),
        reverse=True,
    )
