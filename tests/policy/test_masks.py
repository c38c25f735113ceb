import numpy as np
import pytest
from environments import Menu
from helpers import agent_of, collect, learn, plan_of, play, randomise
from scipy import special, stats

from keras_pg.backend import tf
from keras_pg.errors import EnvironmentFault, UsageError
from keras_pg.learning.targets import best_values
from keras_pg.policy import tensor_ops


@pytest.mark.parametrize("source", ["method", "info", "observation"])
@pytest.mark.parametrize("kind", Menu.KINDS)
def test_a_mask_is_found_and_nothing_forbidden_is_sent(source, kind):
    plan = plan_of(Menu, env_kwargs={"source": source, "kind": kind})
    assert plan.task.observations.mask.source == source
    assert collect(plan, correlation=0.95)[0].steps == 64
    assert len(play(plan, 20).episodes) == len(play(plan, 20, stochastic=True).episodes) == 20


@pytest.mark.parametrize(
    "settings",
    [
        {"env_kwargs": {"source": "info", "kind": "MultiDiscrete"}, "algo": "reinforce-baseline"},
        {"algo": "q-actor-critic", "q_target": "max", "critic_learning_rate": 0.03, "gamma": 0.1},
    ],
    ids=str,
)
def test_what_only_the_mask_shows_is_learned(settings):
    assert learn(Menu, steps=15_000, **settings)[0] == 1


def test_a_forbidden_action_has_no_share_in_the_entropy_the_kl_or_a_max():
    network, allowed = randomise(agent_of(Menu, algo="q-actor-critic")).network, [0, 2]
    inputs = {"numbers": tf.zeros((1, 1)), "mask": tf.constant([[True, False, True, False]])}
    features = network.features(inputs)
    one, _ = network.distribution(features)
    network.layers["policy_logits"].bias.assign([1, 50, 0, -50])
    other, _ = network.distribution(features)
    p, q = (special.softmax(each.logits.numpy()[0, 0, allowed]) for each in (one, other))
    assert float(one.entropy(tensor_ops)[0]) == pytest.approx(stats.entropy(p), rel=1e-5)
    assert float(one.kl(tensor_ops, other)[0]) == pytest.approx(stats.entropy(p, q), rel=1e-4)
    values = [
        network.value("q", features["numbers"], tf.fill((1, 1), a))[0] for a in np.float32(range(4))
    ]
    for mask in (np.arange(4) == np.argmin(values), np.ones(4, bool)):
        found = best_values(network, features["numbers"], {"mask": mask[None]})
        assert float(found[0]) == pytest.approx(np.max(np.array(values)[mask]))


def test_a_mask_of_the_wrong_size_or_that_allows_nothing_is_named():
    def offering(mask, after=0):
        def make():
            env, calls = Menu(), iter(range(10**6))
            usual = env.action_masks
            env.action_masks = lambda: mask if next(calls) >= after else usual()
            return env

        return make

    with pytest.raises(UsageError, match=r"action_masks\(\) has 3 entries.*must have 4"):
        plan_of(offering([1, 1, 1]))
    with pytest.raises(EnvironmentFault, match=r"step 9.*allows nothing.*--action-mask off"):
        collect(plan_of(offering([0] * 4, after=9)))


def test_a_mask_can_be_switched_off():
    assert plan_of("Taxi-v4").task.observations.takes_mask
    assert plan_of("Taxi-v4", action_mask="off").task.observations.mask is None
