import numpy as np
import pytest
from environments import Signal
from helpers import TINY, assert_same_arrays

import keras_pg
from keras_pg.backend import keras, tf
from keras_pg.learning import soap


def naive_soap(gradients, rate, realign_every, widest):
    """The paper's algorithm in float64, with the momentum in the matrix's own axes."""
    rows, columns = gradients[0].shape
    weights, momentum, velocity = np.zeros((3, rows, columns))
    left, right = np.zeros((rows, rows)), np.zeros((columns, columns))
    q_left, q_right = np.eye(rows), np.eye(columns)
    for t, g in enumerate(gradients, 1):
        left, right = 0.99 * left + 0.01 * g @ g.T, 0.99 * right + 0.01 * g.T @ g
        momentum = 0.9 * momentum + 0.1 * g
        velocity = 0.99 * velocity + 0.01 * (q_left.T @ g @ q_right) ** 2
        step = q_left.T @ momentum @ q_right / (1 - 0.9**t) / np.sqrt(velocity / (1 - 0.99**t))
        weights -= rate * q_left @ step @ q_right.T
        if t % realign_every == 0:
            new_left = np.linalg.eigh(left)[1] if rows <= widest else q_left
            new_right = np.linalg.eigh(right)[1]
            velocity = (new_left.T @ q_left) ** 2 @ velocity @ (q_right.T @ new_right) ** 2
            q_left, q_right = new_left, new_right
    return weights


@pytest.mark.parametrize("widest", [3, 400])
def test_soap_takes_the_steps_of_a_naive_reference(widest, monkeypatch):
    monkeypatch.setattr(soap, "WIDEST", widest)
    rng = np.random.default_rng(0)
    gradients = rng.normal(size=(4, 4)) @ rng.normal(0.3, 1, (20, 4, 3)) @ rng.normal(size=(3, 3))
    matrix, optimizer = keras.Variable("zeros", (4, 3)), soap.Soap(0.1)
    for t, gradient in enumerate(gradients, 1):
        optimizer.apply([tf.constant(gradient, tf.float32)], [matrix])
        if t % 5 == 0:
            optimizer.realign()
    expected = naive_soap(gradients, 0.1, 5, widest)
    np.testing.assert_allclose(matrix.numpy(), expected, atol=1e-3)
    assert abs(expected - naive_soap(gradients, 0.1, 99, widest)).max() > 0.05


def test_its_axes_are_found_during_training_and_survive_a_checkpoint(without_xla):
    config = keras_pg.Config(env="CartPole-v1", algo="ppo", **TINY | {"epochs": 12})
    with keras_pg.Trainer(config) as first, keras_pg.Trainer(config) as second:
        for _ in range(3):
            first.iterate()
        second.restore(saved := first.state())
        for trainer in (first, second) * 2:
            trainer.iterate()
        assert_same_arrays(first.state(), second.state())
    axes = saved["policy_optimizer/move_0_rows_axes"]  # four inputs and the bias
    np.testing.assert_allclose(axes @ axes.T, np.eye(5), atol=1e-5)
    assert abs(axes).max() < 0.9999


def test_a_critic_can_be_left_in_the_rewards_own_units(without_xla):
    for normalised in (True, False):
        config = keras_pg.Config(env=Signal, normalise_values=normalised, **TINY)
        with keras_pg.Trainer(config) as trainer:
            trainer.iterate()
        weights = trainer.policy().weights
        assert ((weights["v/shift"], weights["v/scale"]) == (0, 1)) != normalised
