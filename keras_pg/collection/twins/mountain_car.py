"""MountainCar-v0. State: position, velocity."""

from keras_pg.backend import Tensor, tf

LEFT_WALL, RIGHT_WALL, TOP_SPEED, GRAVITY = -1.2, 0.6, 0.07, 0.0025


def reset(count: int, seed: Tensor) -> Tensor:
    position = tf.random.stateless_uniform([count], seed, -0.6, -0.4)
    return tf.stack([position, tf.zeros(count)], axis=1)


def drive(state: Tensor, push: Tensor, flag: float) -> tuple[Tensor, Tensor]:
    """The next state, and whether the car has reached the flag."""
    position, velocity = tf.unstack(state, axis=1)
    velocity += push - GRAVITY * tf.cos(3 * position)
    velocity = tf.clip_by_value(velocity, -TOP_SPEED, TOP_SPEED)
    position = tf.clip_by_value(position + velocity, LEFT_WALL, RIGHT_WALL)
    velocity = tf.where(position <= LEFT_WALL, tf.maximum(velocity, 0.0), velocity)
    return tf.stack([position, velocity], axis=1), (position >= flag) & (velocity >= 0)


def step(state: Tensor, action: Tensor, seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    direction = tf.cast(action, tf.float32) - 1
    state, arrived = drive(state, 0.001 * direction, flag=0.5)
    return state, -tf.ones_like(direction), arrived


def observe(state: Tensor) -> Tensor:
    return state
