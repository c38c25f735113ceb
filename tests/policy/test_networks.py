import numpy as np
import pytest
from environments import Cockpit
from helpers import plan_of, randomise
from hypothesis import given
from hypothesis import strategies as st

from keras_pg.learning.agent import Agent
from keras_pg.learning.critic import Critic
from keras_pg.learning.normaliser import Normaliser
from keras_pg.settings.config import MAX_STD, MIN_STD, Config


def agent_of(env, **settings):
    plan = plan_of(env, **settings)
    return Agent(plan.task, plan.config)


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
    agent.policy.observe(rows, np.ones(6))
    features, copy = agent.policy.features(rows), agent.snapshot()
    for ours, keras in zip(copy.distribution(rows, np), agent.policy(features), strict=True):
        np.testing.assert_allclose(ours, keras, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(
        copy.values(rows, np), agent.critics["v"](features), rtol=1e-4, atol=1e-5
    )
    np.testing.assert_array_equal(features[:, 4:], np.eye(2)[rows[:, 4].astype(int)])


def test_the_std_stays_within_its_limits():
    agent = agent_of("Pendulum-v1", normalise_observations=False)
    randomise(agent, size=100)
    rows = np.random.default_rng(0).standard_normal((200, 3), np.float32)
    std = np.exp(agent.policy(rows).log_std)
    assert (std.min(), std.max()) == pytest.approx((MIN_STD, MAX_STD), rel=1e-5)


@given(
    st.integers(-20, 20),
    st.floats(-1000, 1000),
    st.lists(st.integers(1, 9), min_size=2, max_size=4),
)
def test_the_normaliser_standardises_at_any_scale(exponent, offset, sizes):
    rng, normaliser, seen = np.random.default_rng(0), Normaliser(2), []
    for size in sizes:
        batch = np.float32(
            np.c_[offset + rng.standard_normal(size), np.full(size, offset)] * 10.0**exponent
        )
        normaliser.update(np.vstack([batch, [[7, 7]]]), np.r_[np.ones(size), 0])
        seen.extend(batch.astype(float))
    np.testing.assert_allclose(normaliser.shift, np.mean(seen, axis=0), rtol=1e-6, atol=1e-37)
    np.testing.assert_allclose(normaliser.scale, [1 / np.std(seen, axis=0)[0], 0], rtol=1e-5)


def test_rescaling_a_critic_keeps_its_predictions():
    rng = np.random.default_rng(0)
    critic, inputs = (
        Critic("v", 2, Config(critic_hidden_sizes=[4]), rng),
        rng.random((5, 2), np.float32),
    )
    critic.rescale(np.float32([1, 3]), np.zeros(2, np.float32), np.ones(2, np.float32))
    np.testing.assert_allclose(critic(inputs), 2)
    critic.head.kernel.assign(np.ones((4, 1)))
    before = critic(inputs).numpy()
    critic.rescale(np.float32([100, 300]), np.float32([100, 300]), np.ones(2, np.float32))
    np.testing.assert_allclose(critic(inputs), before, atol=1e-4)
    assert critic.scale.numpy() == pytest.approx(np.std([1, 3, 100, 300]))
