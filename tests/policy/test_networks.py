import numpy as np
import pytest
from environments import Cockpit
from helpers import agent_of, randomise
from hypothesis import given
from hypothesis import strategies as st

from keras_pg.backend import tf
from keras_pg.policy import tensor_ops
from keras_pg.settings.config import MAX_STD, MIN_STD


@given(
    std=st.sampled_from(["network", "parameter", "fixed", "annealed"]),
    activation=st.sampled_from(["tanh", "relu"]),
    hidden_sizes=st.lists(st.integers(1, 6), max_size=3),
    normalise_observations=st.booleans(),
)
def test_the_numpy_policy_is_the_keras_one(**settings):
    agent = agent_of(Cockpit, **settings)
    randomise(agent)
    rng = np.random.default_rng(0)
    rows = np.float32(np.c_[5 + rng.standard_normal((6, 4)), rng.integers(2, size=6)])
    answers = []
    for network in (agent.snapshot().network, agent.network):
        features = network.features({"numbers": rows})
        value = network.value("v", features["numbers"])
        answers.append(tf.nest.flatten([network.distribution(features)[0], value]))
    for ours, keras in zip(*answers, strict=True):
        np.testing.assert_allclose(ours, keras, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(features["numbers"][:, 4:], np.eye(2)[rows[:, 4].astype(int)])


def test_the_std_stays_within_its_limits():
    agent = agent_of("Pendulum-v1", normalise_observations=False)
    randomise(agent, size=100)
    rows = np.random.default_rng(0).standard_normal((200, 3), np.float32)
    std = np.exp(agent.network.distribution({"numbers": rows})[0].log_std)
    assert (std.min(), std.max()) == pytest.approx((MIN_STD, MAX_STD), rel=1e-5)


def test_a_std_at_its_limit_gets_the_gradient_that_brings_it_back():
    values = tf.constant([-5.0, -5, 0, 5, 5])
    with tf.GradientTape() as tape:
        tape.watch(values)
        loss = tensor_ops.confine(values, -1.0, 1.0) * [1, -1, 1, 1, -1]
    assert tape.gradient(loss, values).numpy().tolist() == [0, -1, 1, 1, 0]
