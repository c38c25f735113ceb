"""CartPole-v1. State: position, velocity, the pole's angle and its spin."""

import math

from keras_pg.backend import Tensor, tf

GRAVITY, POLE_MASS, TOTAL_MASS, HALF_LENGTH, FORCE, SECONDS = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02
TRACK_END, FALLEN = 2.4, math.radians(12)


def reset(count: int, seed: Tensor) -> Tensor:
    return tf.random.stateless_uniform([count, 4], seed, -0.05, 0.05)


def step(state: Tensor, action: Tensor, seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    _, velocity, angle, spin = tf.unstack(state, axis=1)
    sin, cos = tf.sin(angle), tf.cos(angle)
    force = FORCE * (2 * tf.cast(action, tf.float32) - 1)
    shove = (force + POLE_MASS * HALF_LENGTH * tf.square(spin) * sin) / TOTAL_MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * tf.square(cos) / TOTAL_MASS)
    spin_rate = (GRAVITY * sin - cos * shove) / inertia
    acceleration = shove - POLE_MASS * HALF_LENGTH * spin_rate * cos / TOTAL_MASS
    state += SECONDS * tf.stack([velocity, acceleration, spin, spin_rate], axis=1)
    failed = (tf.abs(state[:, 0]) > TRACK_END) | (tf.abs(state[:, 2]) > FALLEN)
    return state, tf.ones_like(angle), failed


def observe(state: Tensor) -> Tensor:
    return state
