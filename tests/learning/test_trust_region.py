from functools import partial

import numpy as np
import pytest
from environments import Cockpit, Everything, Signal
from helpers import learn, plan_of, randomise, weighed

from keras_pg.backend import tf
from keras_pg.collection.rollout import Request
from keras_pg.errors import UsageError
from keras_pg.learning import trust_region
from keras_pg.learning.descent import as_vector, assign_vector
from keras_pg.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("without_xla")


def tiny_problem(env, **settings):
    """The loss, the KL, the variables, and F = Jᵀ M J from a Jacobian by finite differences."""
    tiny = {"algo": "trpo", "hidden_sizes": [2], "rollout_steps": 6, "backend": "gymnasium"}
    with Trainer(plan_of(env, **tiny | settings)) as trainer:
        randomise(trainer.agent)
        update, rollout = trainer.update, trainer.collector.collect(Request(0)).rollout
    cells = {"v": tf.zeros((4, 2))} if "memory" in settings else None
    batch, variables = weighed(update, rollout, cells), trainer.student.policy.variables
    start, old = as_vector(variables), update.losses.distribution(batch)

    def outputs(nudge):
        assign_vector(variables, start + nudge)
        parts = update.losses.distribution(batch)
        return np.concatenate(parts, 1) if len(parts) == 2 else tf.nn.log_softmax(parts[0][:, 0])

    nudges = 3e-3 * np.eye(len(start), dtype=np.float32)
    jacobian = np.array([(outputs(n) - outputs(-n)) / 6e-3 for n in nudges], float)
    now = np.array(outputs(0))
    metric = np.exp(-2 * now[:, 1:]) * [1, 0] + [0, 2] if len(old) == 2 else np.exp(now)
    fisher = np.einsum("irk,rk,jrk->ij", jacobian, metric, jacobian) / len(now)
    return partial(update.losses.policy, batch), partial(update.kl, old, batch), variables, fisher


@pytest.mark.parametrize(
    ("env", "settings"),
    [("Pendulum-v1", {}), ("CartPole-v1", {}), (Signal, {"memory": "gru", "memory_size": 2})],
)
def test_products_are_those_of_the_explicit_fisher_matrix(env, settings):
    _, kl, variables, fisher = tiny_problem(env, **settings)
    vector = np.random.default_rng(1).standard_normal(len(fisher), np.float32)
    found, expected = trust_region.fisher_product(kl, variables, vector), fisher @ vector
    np.testing.assert_allclose(found, expected, atol=5e-3 * abs(expected).max())


def test_the_step_is_the_natural_gradient_at_the_length_of_the_trust_region():
    loss, kl, variables, fisher = tiny_problem("CartPole-v1")
    with tf.GradientTape() as tape:
        before = loss()
    gradient = as_vector(tape.gradient(before, [v.value for v in variables])).numpy()
    direction = np.linalg.solve(fisher + trust_region.DAMPING * np.eye(len(fisher)), gradient)
    start = as_vector(variables)
    trust_region.natural_step(loss, kl, variables, 1e-3)
    expected = -direction * np.sqrt(2e-3 / (direction @ gradient))
    np.testing.assert_allclose(as_vector(variables) - start, expected, atol=1e-3)
    assert loss() < before


@pytest.mark.parametrize(("limit", "expected"), [(2.0, 1.0), (0.5, 0.49), (-1.0, 0.0)])
def test_the_line_search_takes_the_longest_acceptable_step_or_none(limit, expected):
    variable = tf.Variable([0.0])
    trust_region.line_search([variable], tf.zeros(1), tf.ones(1), lambda: variable[0] <= limit)
    assert variable.numpy() == pytest.approx([expected])


@pytest.mark.parametrize("algo", ["trpo", "a2c", "ppo"])
def test_no_iteration_moves_further_than_max_kl(algo):
    _, history = learn(Cockpit, algo=algo, steps=640, max_kl=1e-3, learning_rate=1, episodes=1)
    assert 3e-4 < max(metrics["policy/kl"] for metrics in history) <= 1e-3


def test_trpo_keeps_to_it_with_memory_a_mask_and_a_picture():
    shape = {"memory": "gru", "memory_size": 3, "num_envs": 8, "rollout_steps": 4, "steps": 64}
    _, history = learn(Everything, 1, algo="trpo", max_kl=0.01, max_episode_steps=4, **shape)
    assert 1e-3 < max(metrics["policy/kl"] for metrics in history) <= 0.01


def test_a_trust_region_of_no_size_is_refused():
    with pytest.raises(UsageError, match="--max-kl"):
        plan_of(Signal, algo="trpo", max_kl=0)
