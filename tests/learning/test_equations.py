import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from keras_pg.backend import compiled, tf
from keras_pg.collection.noise import hold
from keras_pg.collection.rollout import Rollout
from keras_pg.learning import objectives
from keras_pg.learning.returns import lambda_returns
from keras_pg.learning.targets import returns_of
from keras_pg.policy import numpy_ops, tensor_ops
from keras_pg.policy.heads import Categorical, CategoricalHead, Gaussian, GaussianHead, Mixed
from keras_pg.settings.config import Settings

seeds = st.integers(0, 2**32 - 1)


def column(*values):
    return np.float32(values)[:, None]


def returns(rewards, next_values, terminated, truncated, valid=None, **settings):
    valid = np.ones_like(rewards) if valid is None else valid
    rollout = Rollout(None, None, rewards, terminated, truncated, valid, None, None, None)
    settings = Settings.model_construct(**settings)
    dials = settings.gamma, settings.gae_lambda
    return np.asarray(returns_of(rollout, tf.constant(next_values), settings, *dials))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        # Steps: ordinary, terminated, ordinary, time limit, cut by the batch's end.
        ({"algo": "reinforce-baseline"}, [1.2, 2, 3.4, 4, 10]),
        ({"algo": "td-actor-critic"}, [2, 2, 6, 8, 10]),
        ({"algo": "a2c", "gae_lambda": 1}, [1.2, 2, 3.8, 8, 10]),
        ({"algo": "ppo", "gae_lambda": 0.5}, [1.6, 2, 4.9, 8, 10]),
    ],
)
def test_returns_worked_by_hand(settings, expected):
    found = returns(
        column(1, 2, 3, 4, 5),
        column(10, 20, 30, 40, 50),
        terminated=column(0, 1, 0, 0, 0),
        truncated=column(0, 0, 0, 1, 0),
        gamma=0.1,
        **settings,
    )
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-6)


def test_trajectory_return_weighs_every_step_alike():
    none, last = column(0, 0, 0), column(0, 0, 1)
    settings = {"algo": "reinforce", "gamma": 0.1, "trajectory_return": True}
    np.testing.assert_allclose(returns(column(1, 2, 3), none, last, none, **settings), 1.23)


def test_padding_never_enters_a_return():
    none = column(0, 0, 0)
    found = returns(
        column(1, 2, 999), column(10, 20, 999), none, none, column(1, 1, 0), gamma=0.1, gae_lambda=1
    )
    np.testing.assert_allclose(found[:2, 0], [1.4, 4], rtol=1e-6)


@given(seeds, st.floats(0, 1), st.floats(0, 1))
def test_lambda_returns_are_values_plus_discounted_td_errors(seed, gamma, lambda_):
    rng = np.random.default_rng(seed)
    rewards, values, after = rng.standard_normal((3, 6, 2), np.float32)
    kind = rng.integers(5, size=(6, 2))
    terminated, truncated = np.float32(kind == 0), np.float32(kind == 1)
    after[:-1] = np.where(kind[:-1] > 1, values[1:], after[:-1])
    errors = rewards + gamma * (1 - terminated) * after - values
    expected = values.astype(float)
    for start, env in np.ndindex(6, 2):
        for step in range(start, 6):
            expected[start, env] += (gamma * lambda_) ** (step - start) * errors[step, env]
            if kind[step, env] < 2:
                break
    found = returns(rewards, after, terminated, truncated, gamma=gamma, gae_lambda=lambda_)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_shape_that_would_broadcast_is_refused():
    steps, row = tf.ones((3, 3)), tf.ones(3)
    with pytest.raises(ValueError, match=r"rank 2.*'values': \(3,\)"):
        lambda_returns(rewards=steps, discounts=steps, next_values=row, continues=steps, lambda_=1)
    with pytest.raises(ValueError, match="rank 1"):
        objectives.clipped_surrogate(log_ratios=row, weights=row[:, None], clip_range=0.2)


@pytest.mark.parametrize("xp", [numpy_ops, tensor_ops], ids=["NumPy", "TensorFlow"])
@given(seeds)
def test_log_probability_entropy_and_kl_match_scipy(xp, seed):
    rng = np.random.default_rng(seed)
    mean, log_std, values, other_mean, other_log_std = np.float32(rng.uniform(-1, 1, (5, 4, 2)))
    logits, other_logits = rng.standard_normal((2, 4, 2, 3), np.float32)
    ours, chosen = Mixed(Gaussian(mean, log_std), Categorical(logits)), rng.integers(3, size=(4, 2))
    normal, chances = stats.norm(mean, np.exp(log_std)), special.softmax(logits, axis=-1)
    picked = np.take_along_axis(chances, chosen[..., None], -1)[..., 0]
    np.testing.assert_allclose(
        ours.log_probability(xp, np.float32(np.hstack([values, chosen]))),
        normal.logpdf(values).sum(1) + np.log(picked).sum(1),
        rtol=1e-4,
    )
    expected = normal.entropy().sum(1) + stats.entropy(chances, axis=-1).sum(1)
    np.testing.assert_allclose(ours.entropy(xp), expected, rtol=1e-4)
    grid, other = np.linspace(-20, 20, 2001)[:, None, None], (other_mean, np.exp(other_log_std))
    gaps = normal.pdf(grid) * (normal.logpdf(grid) - stats.norm(*other).logpdf(grid))
    expected = 0.02 * gaps.sum(0) + stats.entropy(
        chances, special.softmax(other_logits, -1), axis=-1
    )
    found = ours.kl(xp, Mixed(Gaussian(other_mean, other_log_std), Categorical(other_logits)))
    np.testing.assert_allclose(found, expected.sum(1), rtol=1e-3)


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_noise_has_its_correlation_and_leaves_the_distribution_alone(correlation):
    rng = np.random.default_rng(0)
    heads = GaussianHead(1), CategoricalHead(np.array([3]))
    fresh = np.concatenate([head.noise(numpy_ops, rng, (201, 1000)) for head in heads], -1)
    noise = hold(rng, fresh[1:], fresh[0], correlation)
    assert np.mean(noise[2:, :, 0] * noise[:-2, :, 0]) == pytest.approx(correlation**2, abs=0.02)
    assert np.mean(noise[0] == fresh[0]) == pytest.approx(correlation, abs=0.04)
    reals, choices = Gaussian(np.full((1, 1), 2.0), np.log([0.5])), np.log([[[0.1, 0.2, 0.7]]])
    real, choice = Mixed(reals, Categorical(choices)).sample(numpy_ops, noise.reshape(-1, 4)).T
    assert (real.mean(), real.std()) == pytest.approx((2, 0.5), abs=0.01)
    np.testing.assert_allclose(
        np.bincount(choice.astype(int)) / len(choice), [0.1, 0.2, 0.7], atol=0.01
    )


def test_clipping_removes_only_the_gain_from_going_further():
    log_ratios = tf.constant(np.log(np.float32([1.5, 1.5, 0.5, 0.5, 1.1])))
    with tf.GradientTape() as tape:
        tape.watch(log_ratios)
        objective = objectives.clipped_surrogate(
            log_ratios=log_ratios, weights=tf.constant([1.0, -1, 1, -1, 2]), clip_range=0.2
        )
    np.testing.assert_allclose(objective, [1.2, -1.5, 0.5, -0.8, 2.2], rtol=1e-6)
    np.testing.assert_allclose(
        tape.gradient(objective, log_ratios), [0, -1.5, 0.5, 0, 2.2], rtol=1e-6
    )


def test_kl_estimate_approaches_the_exact_value():
    draws = np.random.default_rng(0).standard_normal(100_000).astype(np.float32)
    log_ratios = 0.3 * draws - 0.045  # N(0.3, 1) over N(0, 1)
    assert objectives.approximate_kl(log_ratios, np.ones_like(draws)).numpy() == pytest.approx(
        0.045, rel=0.02
    )


def test_explained_variance_ignores_padding_and_offsets():
    found = objectives.explained_variance(
        targets=tf.constant([0.0, 4, 99]),
        predictions=tf.constant([6.0, 8, -99]),
        valid=tf.constant([1.0, 1, 0]),
    )
    assert found.numpy() == pytest.approx(0.75)


def test_a_tall_product_has_the_first_and_second_derivatives_of_a_plain_one():
    rng = np.random.default_rng(0)
    rows, start = (rng.normal(0, 0.2, (n, 64)).astype(np.float32) for n in (1024, 64))

    def derivatives(dot):
        @compiled
        def differentiate(kernel):
            with tf.GradientTape() as outer:
                outer.watch(kernel)
                with tf.GradientTape() as inner:
                    inner.watch(kernel)
                    loss = tf.reduce_mean(dot(tf.tanh(dot(tf.constant(rows), kernel)), kernel) ** 2)
                slope = inner.gradient(loss, kernel)
                along = tf.reduce_sum(slope * start)
            return slope, outer.gradient(along, kernel)

        graph = differentiate.get_concrete_function(start).graph
        return differentiate(start), {operation.type for operation in graph.get_operations()}

    (found, operations), (expected, _) = derivatives(tensor_ops.dot), derivatives(tf.matmul)
    assert "XlaOptimizationBarrier" in operations
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-7)
