"""The recurrent policy, from the actor through the update to the export."""

import numpy as np
import pytest
from environments import Counter, Everything, Reminder
from helpers import BRIEF, assert_same_arrays, learn, plan_of, randomise, weighed

import keras_pg
from keras_pg.backend import tf
from keras_pg.collection.rollout import Request
from keras_pg.learning import batch as batching
from keras_pg.learning.targets import outlook
from keras_pg.policy import tensor_ops
from keras_pg.policy.layers import gru
from keras_pg.policy.network import Memory
from keras_pg.policy.through_time import unroll

MEMORY = {"memory": "gru", "memory_size": 5}


def second_rollout(env, **settings):
    """One that begins in the middle of episodes, with its trainer."""
    with keras_pg.Trainer(plan_of(env, **MEMORY, rollout_steps=7, **settings)) as trainer:
        randomise(trainer.agent, 0.3)
        return trainer, [trainer.collector.collect(Request(i)).rollout for i in range(2)][1]


@pytest.mark.parametrize(
    "task", [{"env": Everything}, {"env": "Pendulum-v1", "max_episode_steps": 5}], ids=str
)
def test_the_ratio_is_one_before_the_first_step_in_every_window(task, monkeypatch):
    monkeypatch.setattr(batching, "LONGEST_WINDOW", 3)
    trainer, rollout = second_rollout(**task)
    network, state, acted = trainer.policy().network, rollout.state, []
    for time, samples in enumerate(rollout.samples):
        state = state * (1 - rollout.first[time, :, None])
        features = network.features({n: a[time] for n, a in rollout.inputs.items()}, state[:, 5:])
        distribution, cell = network.distribution(features, Memory(state[:, :5]))
        acted.append(distribution.log_probability(network.xp, samples))
        state = np.hstack([cell, network.as_previous(samples)])
    batch = weighed(trainer.update, rollout, {"v": tf.zeros((4, 5))})
    windows = batch.windows(tf.constant(batching.window_starts(rollout.valid, True)[0]))
    assert rollout.state.any()
    np.testing.assert_allclose(batch.old_log_pi, np.ravel(acted), atol=1e-4)
    np.testing.assert_allclose(trainer.update.log_pi(windows), windows.old_log_pi, atol=1e-4)


@pytest.mark.parametrize("backend", ["gymnasium", "compiled"])
def test_the_state_that_is_carried_is_that_of_the_unroll(backend):
    trainer, _ = second_rollout("Pendulum-v1", backend=backend, max_episode_steps=5)
    one, following = (trainer.collector.collect(Request(i)).rollout for i in (2, 3))
    network = trainer.agent.network
    rows = batching.rows_of(network, tf.nest.map_structure(tf.constant, one), {})
    _, states = network.remembered("policy", rows.features, rows.memory("policy"))
    assert one.first[1:].any()
    np.testing.assert_allclose(following.state[:, :5], states[-4:], atol=1e-5)


def test_the_gradient_through_time_is_the_naive_one_and_stops_at_an_episodes_start():
    rng, first = np.random.default_rng(0), tf.constant([[0.0, 1], [0, 0], [1, 0], [0, 0], [0, 0]])
    kernels, gates = (
        [tf.Variable(x) for x in rng.normal(size=s).astype("f")] for s in ((3, 4, 4), (3, 10, 4))
    )
    start, weights = np.float32(rng.normal(size=(2, 4))), np.float32(rng.normal(size=(10, 4)))
    recurrent = [lambda state, kernel=kernel: state @ kernel + 0.1 for kernel in kernels]
    with tf.GradientTape(persistent=True) as tape:
        fast = unroll(
            lambda *parts: gru(tensor_ops, *parts), recurrent, gates, tf.constant(start), first
        )
        state, naive = start, []
        for time in range(5):
            state = state * (1 - first[time, :, None])
            z, r, n = (part[2 * time : 2 * time + 2] for part in gates)
            z, r = tf.sigmoid(z + recurrent[0](state)), tf.sigmoid(r + recurrent[1](state))
            state = z * state + (1 - z) * tf.tanh(n + r * recurrent[2](state))
            naive.append(state)
        losses, last = (fast * weights, tf.concat(naive, 0) * weights), fast[8]
    np.testing.assert_allclose(*losses, atol=1e-6)
    for ours, expected in zip(*(tape.gradient(x, kernels + gates) for x in losses), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    reached = tape.gradient(last, gates[2]).numpy().any(axis=1)
    assert np.flatnonzero(reached).tolist() == [4, 6, 8]


def test_a_time_limit_bootstraps_with_the_memory_that_the_episode_would_have_had():
    def values(limit):
        with keras_pg.Trainer(plan_of(Counter, **MEMORY, max_episode_steps=limit)) as trainer:
            network = randomise(trainer.agent).network
            rollout = trainer.collector.collect(Request(0)).rollout
        rollout = tf.nest.map_structure(tf.constant, rollout)
        rows = batching.rows_of(network, rollout, {"v": tf.zeros((4, 5))})
        return outlook(network, "v", rollout, rows, None, trainer.config)

    cut, whole = values(5), values(9)
    np.testing.assert_allclose(cut.next_values[4], whole.values[20:24], atol=1e-5)
    np.testing.assert_allclose(cut.values[20:24], cut.values[:4], atol=1e-6)


@pytest.mark.parametrize("algo", ["ppo", "reinforce", "td-actor-critic"])
def test_memory_is_learned(algo):
    settings = {"num_envs": 32, "rollout_steps": 6, "critic_learning_rate": 0.03, "steps": 15_000}
    assert learn(Reminder, algo=algo, **MEMORY, **settings)[0] == 1


def test_a_run_on_a_twin_resumes_with_the_memory_of_policy_and_critic():
    def trainer():
        return keras_pg.Trainer(plan_of("Pendulum-v1", **BRIEF | MEMORY))

    with trainer() as unbroken, trainer() as resumed:
        unbroken.iterate()
        resumed.restore(unbroken.state())
        for each in (unbroken, resumed):
            each.iterate()
    assert unbroken.state()["critic_memory/v"].any()
    assert_same_arrays(unbroken.state(), resumed.state())
