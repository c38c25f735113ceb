"""Every row of the table against the exact gradient of a tiny MDP, found by enumeration."""

import itertools

import numpy as np
import pytest
from environments import Constant, Ladder
from helpers import plan_of, randomise, weighed
from scipy.special import softmax

from keras_pg.algorithms import ALGORITHMS
from keras_pg.backend import tf
from keras_pg.collection.rollout import Request, Rollout, Stops
from keras_pg.learning.update import Update
from keras_pg.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("without_xla")

# From state 0, action a leads to state 1 with chance TO_FIRST[a], else to 2. The next step ends it.
TO_FIRST = np.array([0.8, 0.3])
REWARDS = np.array([[1.0, 0.0], [5.0, 8.0], [9.0, 4.0]])
LOGITS = np.array([[0.3, -0.2], [0.5, 0.1], [-0.4, 0.6]])
WITH_CRITICS = [name for name, row in ALGORITHMS.items() if row.critics]


def exact_values(logits):
    chances, q = softmax(logits, axis=1), REWARDS.copy()
    later = (chances * q).sum(1)
    q[0] += TO_FIRST * later[1] + (1 - TO_FIRST) * later[2]
    return (chances * q).sum(1), q


def exact_gradient():
    nudges = 1e-5 * np.eye(6).reshape(6, 3, 2)
    slopes = [exact_values(LOGITS + n)[0][0] - exact_values(LOGITS - n)[0][0] for n in nudges]
    return np.reshape(slopes, (3, 2)) / 2e-5


def estimates(algo, **settings):
    """The mean and the total variance of the gradient from one episode, with exact critics."""
    textbook = {"gamma": 1, "weight_scaling": "raw", "whole_episodes": True, "entropy_bonus": 0}
    plan = plan_of(Ladder, algo=algo, hidden_sizes=[], num_envs=1, **textbook, **settings)
    with Trainer(plan) as trainer:
        update, (v, q) = Update(trainer.student, 2), map(np.float32, exact_values(LOGITS))
    kernel, policy = trainer.agent.layers["policy_logits"].kernel, softmax(LOGITS, axis=1)
    kernel.assign(LOGITS)
    update.network.value = lambda role, state, action: (
        tf.linalg.matvec(state, v)
        if role == "v"
        else tf.reduce_sum((state @ q) * tf.one_hot(tf.cast(action[:, 0], "int32"), 2), 1)
    )
    chances, gradients = [], []
    for first, state, second in itertools.product((0, 1), (1, 2), (0, 1)):
        rows = [0, state], [first, second], [REWARDS[0, first], REWARDS[state, second]], [0, 1]
        seen, taken, paid, ends = (np.float32(row).reshape(2, 1, 1) for row in rows)
        flags = [flag[..., 0] for flag in (ends, 0 * ends, ends**0, 1 - ends)]
        padding = Stops(np.int32([2]), np.int32([0]), {"numbers": seen[0]})
        batch = weighed(
            update, Rollout({"numbers": seen}, taken, paid[..., 0], *flags, (), padding)
        )
        gradients.append(-update.losses.gradients(update.losses.policy, [kernel], batch)[1][0])
        moved = TO_FIRST[first] if state == 1 else 1 - TO_FIRST[first]
        chances.append(policy[0, first] * moved * policy[state, second])
    gradients = np.array(gradients)
    mean = np.average(gradients, axis=0, weights=chances)
    return mean, np.average(np.square(gradients - mean), axis=0, weights=chances).sum()


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_expected_gradient_is_the_derivative_of_the_return(algo):
    np.testing.assert_allclose(estimates(algo)[0], exact_gradient(), atol=1e-5)


def test_the_whole_trajectorys_return_is_unbiased_too():
    mean, variance = estimates("reinforce", trajectory_return=True)
    np.testing.assert_allclose(mean, exact_gradient(), atol=1e-5)
    assert variance > estimates("reinforce")[1]


@pytest.mark.parametrize("algo", [name for name in ALGORITHMS if "v" in ALGORITHMS[name].critics])
def test_a_baseline_cuts_the_variance(algo):
    assert estimates(algo)[1] < estimates("reinforce")[1] / 5


@pytest.mark.parametrize("algo", WITH_CRITICS)
def test_each_loss_reaches_only_its_own_network(algo):
    with Trainer(plan_of("Pendulum-v1", algo=algo, backend="gymnasium", whole_episodes=False)) as t:
        agent, rollout = (
            randomise(t.agent),
            (t.team.members[0] if t.team else t).collector.collect(Request(0)).rollout,
        )
    update, everything = Update(t.student, 64), agent.trainable(*agent.parts)
    batch = weighed(update, rollout)
    for loss, owner in ((update.losses.policy, True), (update.losses.critics, False)):
        reached = [bool(np.any(g)) for g in update.losses.gradients(loss, everything, batch)[1]]
        assert reached == [v.path.startswith("policy") == owner for v in everything]


def fitted(env, algo, **settings):
    """Critics trained on a policy that stays uniform."""
    frozen = {"learning_rate": 1e-12, "critic_learning_rate": 0.05, "noise_correlation": 0}
    frozen |= {"max_kl": 1e-12} if algo == "trpo" else {}
    shape = {"steps": 12_000, "num_envs": 32, "rollout_steps": 4, "gamma": 0.5}
    with Trainer(plan_of(env, algo=algo, **frozen, **shape, **settings)) as trainer:
        while trainer.steps < 12_000:
            trainer.iterate()
    network = trainer.agent.network

    def predict(name, observation, action):
        features = network.features({"numbers": tf.constant([[observation]], tf.float32)})
        return float(network.value(name, features["numbers"], np.float32([[action]]))[0])

    return predict


@pytest.mark.parametrize("algo", WITH_CRITICS)
def test_critics_reach_their_exact_values_and_stop_at_a_termination(algo):
    predict = fitted(Ladder, algo)
    exact = {"v": [1, 1, 1, 1], "q": [0.5, 1.5, 0, 2]}
    for name in ALGORITHMS[algo].critics:
        found = [predict(name, state, action) for state in (0, 1) for action in (0, 1)]
        np.testing.assert_allclose(found, exact[name], atol=0.15)


def test_q_can_bootstrap_from_the_best_action():
    predict = fitted(Ladder, "q-actor-critic", q_target="max")
    np.testing.assert_allclose([predict("q", 0, 0), predict("q", 0, 1)], [1, 2], atol=0.1)


@pytest.mark.parametrize("algo", WITH_CRITICS)
def test_bootstrapping_goes_through_a_time_limit(algo):
    predict, row = fitted(Constant, algo, max_episode_steps=2), ALGORITHMS[algo]
    for name in row.critics:
        assert predict(name, 0, 0) == pytest.approx(
            1.25 if row.target == "monte-carlo" else 2, abs=0.1
        )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"algo": "ppo"}, [-1, 1]),
        ({"algo": "ppo", "weight_scaling": "raw"}, [1, 7]),
        ({"algo": "reinforce"}, [0.2, 1.4]),
        ({"algo": "q-actor-critic"}, [0.2, 1.4]),
        ({"algo": "reinforce-baseline", "num_envs": 1}, [0.2, 1.4]),
        ({"algo": "td-actor-critic", "num_envs": 1, "rollout_steps": 1}, [0.2, 1.4]),
    ],
)
def test_only_batches_that_ask_for_it_are_centred(settings, expected):
    with Trainer(plan_of(Ladder, **settings)) as trainer:
        shape = trainer.config.rollout_steps, trainer.config.num_envs
    weights, valid = tf.constant([1.0, 7, 99]), tf.constant([1.0, 1, 0])
    scaled = trainer.update.weighing.scaled(weights, valid, shape)
    np.testing.assert_allclose(scaled[:2], expected, rtol=1e-5)
