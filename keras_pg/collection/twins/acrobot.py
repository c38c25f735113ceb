"""Acrobot-v1. State: the shoulder's and elbow's angles, then their spins.

Both links have unit mass, length and inertia, with the mass at the middle; the constants below
are Sutton and Barto's equations with those values put in.
"""

import math

from keras_pg.backend import Tensor, tf
from keras_pg.collection.twins.pendulum import wrapped

GRAVITY, SECONDS = 9.8, 0.2
TOP_SPINS = (4 * math.pi, 9 * math.pi)


def reset(count: int, seed: Tensor) -> Tensor:
    return tf.random.stateless_uniform([count, 4], seed, -0.1, 0.1)


def rates(state: Tensor, torque: Tensor) -> Tensor:
    shoulder, elbow, shoulder_spin, elbow_spin = tf.unstack(state, axis=1)
    sin, cos = tf.sin(elbow), tf.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    elbow_load = 0.5 * GRAVITY * tf.sin(shoulder + elbow)
    coriolis = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    shoulder_load = 1.5 * GRAVITY * tf.sin(shoulder) + elbow_load - coriolis
    centrifugal = 0.5 * sin * tf.square(shoulder_spin)
    net_torque = torque + coupling / inertia * shoulder_load - centrifugal - elbow_load
    elbow_rate = net_torque / (1.25 - tf.square(coupling) / inertia)
    shoulder_rate = -(coupling * elbow_rate + shoulder_load) / inertia
    return tf.stack([shoulder_spin, elbow_spin, shoulder_rate, elbow_rate], axis=1)


def step(state: Tensor, action: Tensor, seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    torque = tf.cast(action, tf.float32) - 1
    slopes = [rates(state, torque)]  # fourth-order Runge–Kutta
    for share in (0.5, 0.5, 1.0):
        slopes.append(rates(state + share * SECONDS * slopes[-1], torque))
    state += SECONDS / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
    top = tf.constant(TOP_SPINS)
    state = tf.concat([wrapped(state[:, :2]), tf.clip_by_value(state[:, 2:], -top, top)], axis=1)
    raised = -tf.cos(state[:, 0]) - tf.cos(state[:, 0] + state[:, 1]) > 1
    return state, tf.cast(raised, tf.float32) - 1, raised


def observe(state: Tensor) -> Tensor:
    shoulder, elbow, *spins = tf.unstack(state, axis=1)
    angles = [tf.cos(shoulder), tf.sin(shoulder), tf.cos(elbow), tf.sin(elbow)]
    return tf.stack(angles + spins, axis=1)
