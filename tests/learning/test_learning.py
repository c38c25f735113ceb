"""Short runs that must learn."""

import numpy as np
import pytest
from environments import Barometer, Cockpit, Counter, Signal
from helpers import TINY, learn, randomise

import keras_pg
from keras_pg.algorithms import ALGORITHMS
from keras_pg.learning import losses
from keras_pg.policy import numpy_ops

pytestmark = pytest.mark.usefixtures("without_xla")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_learns_mixed_actions_from_nested_observations(algo):
    result, history = learn(
        Cockpit, algo=algo, steps=16_000, learning_rate=0.015, critic_learning_rate=0.02
    )
    assert result > 0.85
    if ALGORITHMS[algo].asynchronous:
        assert max(metrics["policy/staleness"] for metrics in history) >= 1


@pytest.mark.parametrize("prize", [1e-9, 1e9])
def test_the_scale_of_rewards_and_observations_does_not_matter(prize):
    result, history = learn(Barometer, env_kwargs={"prize": prize})
    assert result == pytest.approx(prize, rel=1e-6, abs=0)
    assert history[-1]["episode/success_rate"] > 0.9


@pytest.mark.parametrize(
    "algo", [name for name, row in ALGORITHMS.items() if row.target == "one-step"]
)
def test_the_online_textbook_algorithms_learn(algo):
    online = {"num_envs": 1, "steps": 1000, "weight_scaling": "raw", "optimizer": "sgd"}
    result, history = learn(
        Signal, algo=algo, hidden_sizes=[4], critic_learning_rate=0.05, **online
    )
    assert result == 1
    assert len(history) == 1000


def test_a_loop_that_outruns_its_steps_goes_on_learning():
    with keras_pg.Trainer(keras_pg.Config(env=Signal, steps=64, **TINY)) as trainer:
        assert all(trainer.iterate()["policy/learning_rate"] > 0 for _ in range(10))


def test_the_kl_stop_shortens_an_update():
    settings = {"steps": 64, "epochs": 40, "refresh_advantages": False, "clip_range": 10}
    free, stopped = (learn(Signal, target_kl=kl, **settings)[1][0]["policy/kl"] for kl in (0, 0.01))
    assert 0.01 < stopped < free / 4


@pytest.mark.parametrize("algo", ["a2c", "a3c"])
def test_the_final_entropy_bonus_sets_how_random_the_best_policy_is(algo):
    bonus = {"entropy_bonus": 3, "final_entropy_bonus": 1, "learning_rate_decay": 0.5}
    _, history = learn(Signal, algo=algo, weight_scaling="raw", **bonus)
    chance = np.e / (1 + np.e)  # the softmax of the rewards
    entropy = -chance * np.log(chance) - (1 - chance) * np.log(1 - chance)
    assert history[-1]["policy/entropy"] == pytest.approx(entropy, abs=0.04)


def test_a_plain_gradient_step_is_as_long_as_the_clip_allows():
    settings = {"optimizer": "sgd", "learning_rate": 2, "max_gradient_norm": 0.01}
    with keras_pg.Trainer(keras_pg.Config(env=Signal, **TINY | settings)) as trainer:
        before = [variable.numpy() for variable in trainer.agent.trainable("policy")]
        trainer.iterate()
    after = trainer.agent.trainable("policy")
    moves = np.concatenate([(a.numpy() - b).ravel() for a, b in zip(after, before, strict=True)])
    assert np.linalg.norm(moves) == pytest.approx(0.02, rel=1e-4)


def test_eager_mode_shows_real_values_in_the_loss_and_learns_the_same(monkeypatch):
    def weights(**settings):
        with keras_pg.Trainer(
            keras_pg.Config(env=Signal, **TINY, optimizer="sgd", **settings)
        ) as t:
            t.iterate()
        return t.policy().weights["policy_logits/kernel"]

    compiled, surrogate, seen = weights(), losses.clipped_surrogate, []
    monkeypatch.setattr(
        losses,
        "clipped_surrogate",
        lambda **terms: (seen.append(terms["weights"].numpy().std()), surrogate(**terms))[1],
    )
    np.testing.assert_allclose(weights(eager=True), compiled, rtol=1e-3)
    assert seen == [pytest.approx(1)]


def test_padding_has_no_share_in_the_std_and_the_entropy():
    settings = TINY | {"algo": "reinforce", "env_kwargs": {"length": 2}, "max_episode_steps": 9}
    with keras_pg.Trainer(keras_pg.Config(env=Counter, **settings, eager=True)) as trainer:
        policy = randomise(trainer.agent, 1).snapshot()
        trainer.student.normaliser.state["observation_moments/count"] += 1
        metrics = trainer.iterate()
    network = policy.network
    seen, _ = network.distribution(network.features({"numbers": np.float32([[0], [1]])}))
    assert metrics["policy/std"] == pytest.approx(np.exp(seen.log_std).mean(), rel=1e-4)
    assert metrics["policy/entropy"] == pytest.approx(seen.entropy(numpy_ops).mean(), rel=1e-4)
