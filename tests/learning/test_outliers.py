"""Running statistics, and the wild values that must not ruin them."""

from types import SimpleNamespace

import numpy as np
import pytest
from awkward import Echo
from environments import Barometer, Signal
from helpers import agent_of, learn, plan_of
from hypothesis import given
from hypothesis import strategies as st

from keras_pg.backend import tf
from keras_pg.learning.normaliser import Normaliser


def statistics(batches):
    normaliser, rng = Normaliser(plan_of(Barometer).blueprint), np.random.default_rng(0)
    for batch in batches:
        rows, valid = np.vstack([batch, [[7, 7, 7]]]), np.r_[np.ones(len(batch)), 0]
        rollout = SimpleNamespace(
            inputs={"numbers": np.float32(rows[:, None])}, valid=valid[:, None]
        )
        found = normaliser.observe(rollout, rng)
    return found["normaliser/shift"], found["normaliser/scale"]


@given(st.integers(-20, 20), st.floats(-1000, 1000), st.lists(st.integers(2, 9), min_size=1))
def test_the_normaliser_standardises_at_any_scale(exponent, offset, sizes):
    rng = np.random.default_rng(0)
    batches = [(offset + rng.normal(size=(n, 3)) * [1, 1, 0]) * 10.0**exponent for n in sizes[:9]]
    (shift, scale), seen = statistics(batches), np.vstack(batches).astype(np.float32).astype(float)
    np.testing.assert_allclose(shift, seen.mean(0), rtol=1e-6, atol=1e-37)
    np.testing.assert_allclose(scale, [*1 / seen.std(0)[:2], 0], rtol=1e-5)


@pytest.mark.parametrize("share", [1e-4, 0.01, 0.3, 0.7])
def test_the_bulk_keeps_its_resolution_and_a_rare_flag_is_seen(share):
    rng = np.random.default_rng(0)
    batches = rng.standard_normal((20, 2048, 3))
    batches[..., 0][rng.random((20, 2048)) < share] = 9999
    batches[..., 1] = rng.random((20, 2048)) < 1e-3
    shift, scale = statistics(batches)
    assert 0.4 < scale[0] < 1.1
    assert abs(shift[0]) < 1.5
    assert scale[1] == pytest.approx(1, abs=0.01)
    assert scale[2] == pytest.approx(1, abs=0.02)


def test_an_input_that_is_mostly_zero_is_scaled_by_its_other_values():
    rng = np.random.default_rng(0)
    batches = 50 * rng.standard_normal((20, 2048, 3))
    batches *= rng.random(batches.shape) < [0.1, 0.6, 0]
    expected = [1 / 50 / np.sqrt(0.9), 1 / batches[..., 1].std(), 0]
    np.testing.assert_allclose(statistics(batches)[1], expected, rtol=0.03)


@pytest.mark.parametrize("shown", ["sentinel", "heavy tails", "timestamp"])
def test_an_awkward_reading_is_learned(shown):
    settings = {"num_envs": 256, "steps": 30_000, "initial_std": 0.3, "noise_correlation": 0}
    assert learn(Echo, 300, env_kwargs={"shown": shown}, **settings)[0] > -0.025  # idle: -0.33


def follow(scale, targets):
    targets = tf.constant(targets, tf.float32)
    scale.follow(targets, targets, tf.ones_like(targets))


def test_rescaling_a_critic_keeps_its_predictions():
    agent, inputs = agent_of(Signal), np.random.default_rng(0).random((5, 1), np.float32)
    follow(agent.scales["v"], [1, 3])
    np.testing.assert_allclose(agent.network.value("v", inputs), 2)
    agent.layers["v_output"].kernel.assign(np.ones((8, 1)))
    before = agent.network.value("v", inputs).numpy()
    follow(agent.scales["v"], [100, 300])
    np.testing.assert_allclose(agent.network.value("v", inputs), before, atol=1e-4)
    assert agent.scales["v"].scale.numpy() == pytest.approx(np.std([1, 3, 100, 300]))


def test_a_critics_scale_forgets_one_wild_reward():
    scale, rng = agent_of(Signal).scales["v"], np.random.default_rng(0)
    follow(scale, [-1e6, *rng.standard_normal(2047)])
    for _ in range(90):
        follow(scale, rng.standard_normal(2048))
    assert scale.scale.numpy() < 4


def test_a_heavy_tailed_inputs_scale_never_jumps_late_in_a_run():
    batches = np.random.default_rng(0).standard_normal((48, 512, 3)) ** 7
    scales = np.log([statistics(batches[:count])[1] for count in range(36, 49)])
    assert abs(np.diff(scales, axis=0)).max() < 0.1
