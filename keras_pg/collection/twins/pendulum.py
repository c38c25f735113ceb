"""Pendulum-v1. State: the angle from upright, and its spin."""

import math

from keras_pg.backend import Tensor, tf

GRAVITY, TOP_SPIN, SECONDS = 10.0, 8.0, 0.05


def wrapped(angle: Tensor) -> Tensor:
    """The same direction, between −π and π."""
    return angle - 2 * math.pi * tf.round(angle / (2 * math.pi))


def reset(count: int, seed: Tensor) -> Tensor:
    return tf.random.stateless_uniform([count, 2], seed, -1, 1) * [math.pi, 1.0]


def step(state: Tensor, action: Tensor, seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    angle, spin = tf.unstack(state, axis=1)
    torque = action[:, 0]
    cost = tf.square(wrapped(angle)) + 0.1 * tf.square(spin) + 0.001 * tf.square(torque)
    spin += SECONDS * (1.5 * GRAVITY * tf.sin(angle) + 3 * torque)
    spin = tf.clip_by_value(spin, -TOP_SPIN, TOP_SPIN)
    return tf.stack([angle + SECONDS * spin, spin], axis=1), -cost, tf.zeros_like(cost, tf.bool)


def observe(state: Tensor) -> Tensor:
    angle, spin = tf.unstack(state, axis=1)
    return tf.stack([tf.cos(angle), tf.sin(angle), spin], axis=1)
