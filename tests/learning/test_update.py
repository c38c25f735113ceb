"""The update's shortcuts give what the plain computation gives."""

import numpy as np
import pytest
from environments import Counter
from helpers import plan_of, randomise

from keras_pg.backend import tf
from keras_pg.collection.rollout import Request
from keras_pg.learning import loops, update
from keras_pg.learning.batch import Batch, rows_of
from keras_pg.learning.descent import sweep
from keras_pg.learning.targets import outlook
from keras_pg.training.trainer import Trainer


@pytest.mark.parametrize(
    "shape",
    [
        {"max_episode_steps": 1},
        {"max_episode_steps": 15},
        {"max_episode_steps": 15, "whole_episodes": True},
        {"rollout_steps": 1},
    ],
    ids=str,
)
def test_reused_values_are_those_of_the_true_next_states(shape):
    settings = {"algo": "a2c", "num_envs": 6, "rollout_steps": 40} | shape
    with Trainer(plan_of(Counter, **settings)) as trainer:
        network, rollout = trainer.agent.network, trainer.collector.collect(Request(0)).rollout
    policy, rollout = (
        randomise(trainer.agent, 0.2).snapshot(),
        tf.nest.map_structure(tf.constant, rollout),
    )
    expected = policy.value(rollout.inputs["numbers"].numpy().reshape(-1, 1) + 1)
    found = outlook(network, "v", rollout, rows_of(network, rollout, {}), None, trainer.config)
    needed = rollout.valid.numpy().ravel() > 0
    assert abs(expected - found.values).numpy()[needed].min() > 1e-4
    np.testing.assert_allclose(
        found.next_values.numpy().ravel()[needed], expected[needed], atol=1e-5
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "target_kl": 1e-5},
        {"algo": "advantage-actor-critic", "refresh_advantages": True},
    ],
    ids=str,
)
def test_stages_side_by_side_learn_what_a_single_call_learns(settings, monkeypatch):
    shape = {"num_envs": 4, "rollout_steps": 16, "epochs": 3, "minibatches": 2, "threads": 2}
    outcomes = []
    for threshold in (0, np.inf):
        monkeypatch.setattr(update, "WORTH_TWO_CORES", threshold)
        # Plain steps, since Adam magnifies the rounding of gradients near zero.
        plan = plan_of("Pendulum-v1", backend="gymnasium", optimizer="sgd", **shape, **settings)
        with Trainer(plan) as trainer:
            metrics = [trainer.iterate() for _ in range(3)][-1]
            outcomes.append(trainer.state() | metrics)
    staged, single = outcomes
    for name, value in single.items():
        np.testing.assert_allclose(staged[name], value, rtol=1e-3, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("rows", [1, 8, 9, 12, 13])
def test_blocks_give_each_row_its_own_value(rows):
    left, right = np.split(np.random.default_rng(0).random((rows, 3), np.float32), [2], axis=1)
    values = loops.in_blocks(lambda a, b: a[:, 0] - a[:, 1] * b[:, 0], left, right, block=4)
    np.testing.assert_allclose(values, left[:, 0] - left[:, 1] * right[:, 0], atol=1e-6)


def test_a_sweep_takes_each_epochs_minibatches_in_order():
    numbers, seen = tf.range(7.0), []
    batch = Batch({"numbers": numbers}, *[numbers] * 4, {"v": numbers}, {})

    def step(minibatch):
        seen.append(minibatch.targets["v"].numpy().tolist())
        return tf.reduce_sum(minibatch.features["numbers"])

    orders = tf.constant([[6, 5, 4, 3, 2, 1, 0], [0, 2, 4, 1, 3, 5, 6]])
    assert sweep(step, batch, orders, minibatches=2) == (15 + 6 + 6 + 9) / 4
    assert seen == [[6, 5, 4], [3, 2, 1], [0, 2, 4], [1, 3, 5]]
