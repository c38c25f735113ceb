"""MountainCarContinuous-v0: the same hill, with a throttle that costs reward."""

from keras_pg.backend import Tensor, tf
from keras_pg.collection.twins.mountain_car import drive, observe, reset

__all__ = ["observe", "reset", "step"]


def step(state: Tensor, action: Tensor, seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    throttle = action[:, 0]
    state, arrived = drive(state, 0.0015 * throttle, flag=0.45)
    return state, 100 * tf.cast(arrived, tf.float32) - 0.1 * tf.square(throttle), arrived
