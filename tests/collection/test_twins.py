import gymnasium as gym
import numpy as np
import pytest
from helpers import plan_of, randomise
from scipy import stats

from keras_pg.backend import tf
from keras_pg.collection.rollout import Request
from keras_pg.collection.twins import STOCK_TWINS, load_twin
from keras_pg.errors import UsageError
from keras_pg.training.trainer import Trainer

SEED = np.int32([1, 2])
# Wide enough to reach every wall, speed limit, goal and fall.
STATES = {
    "Acrobot-v1": ([-3.1, -3.1, -6, -12], [3.1, 3.1, 6, 12]),
    "CartPole-v1": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Pendulum-v1": ([-20, -8], [20, 8]),
}


def twin_of(env_id):
    return load_twin(plan_of(env_id).task.source)


@pytest.mark.parametrize("env_id", STOCK_TWINS)
def test_every_step_matches_gymnasium(env_id):
    twin, env, (low, high) = twin_of(env_id), gym.make(env_id).unwrapped, STATES[env_id]
    states = np.random.default_rng(0).uniform(low, high, (3000, len(low))).astype(np.float32)
    env.action_space.seed(0)
    actions, expected = np.array([env.action_space.sample() for _ in states]), []
    for state, action in zip(states, actions, strict=True):
        env.reset()
        env.state = state.astype(float)
        expected.append(env.step(action)[:3])
    observations, rewards, ends = map(np.array, zip(*expected, strict=True))
    after, found_rewards, found_ends = tf.function(twin.step, jit_compile=True)(
        states, actions, SEED
    )
    np.testing.assert_allclose(
        twin.observe(after), observations, rtol=1e-4, atol=1e-6 if "Car" in env_id else 1e-4
    )
    np.testing.assert_allclose(found_rewards, rewards, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(found_ends, ends)
    assert ends.any() == (env_id != "Pendulum-v1")
    if env_id.startswith("MountainCar"):
        assert {np.float32(-1.2), np.float32(0.6)} <= set(observations[:, 0])


@pytest.mark.parametrize("env_id", STOCK_TWINS)
def test_starts_are_distributed_as_gymnasiums(env_id):
    twin, env = twin_of(env_id), gym.make(env_id)
    real = np.array([env.reset(seed=seed)[0] for seed in range(3000)])
    ours = twin.observe(twin.reset(3000, SEED)).numpy()
    assert stats.ks_2samp(real, ours).pvalue.min() > 1e-3


@pytest.mark.parametrize("limit", [None, 50])
def test_a_compiled_rollout_replays_in_gymnasium(limit):
    env_id = "MountainCarContinuous-v0"
    plan = plan_of(
        env_id, algo="a2c", num_envs=2, rollout_steps=700, max_episode_steps=limit, initial_std=0.2
    )
    with Trainer(plan) as trainer:
        randomise(trainer.agent, 0.1)
        parts = [trainer.collector.collect(Request(iteration)) for iteration in range(2)]
    assert plan.config.backend == "compiled"
    env, ended, totals = gym.make(env_id, max_episode_steps=limit), True, []
    rollouts = [part.rollout for part in parts]
    fields = [(r.inputs["numbers"], *r[1:6]) for r in rollouts]
    columns = [np.concatenate(pair)[:, 0] for pair in zip(*fields, strict=True)]
    real = None
    for seen, drawn, reward, terminated, truncated, valid in zip(*columns, strict=True):
        if not ended:
            np.testing.assert_allclose(seen, real[0], atol=1e-4)
        if ended:
            assert -0.6 <= seen[0] <= -0.4
            assert seen[1] == 0
            env.reset()
            env.unwrapped.state = seen
            totals.append(0)
        real = env.step(np.clip(drawn, -1, 1))
        np.testing.assert_allclose(
            (reward, terminated, truncated, valid), (*real[1:4], 1), atol=1e-5
        )
        ended, totals[-1] = terminated or truncated, totals[-1] + real[1]
    first = parts[0].episodes + parts[1].episodes
    assert (first[0].length, first[0].total_reward) == pytest.approx(
        (limit or 999, totals[0]), rel=1e-4
    )


def test_a_compiled_batch_of_whole_episodes_has_one_for_each_environment():
    with Trainer(plan_of("CartPole-v1", algo="reinforce")) as trainer:
        rollout, episodes, steps, _ = trainer.collector.collect(Request(0))
    lengths = np.sum(rollout.valid, axis=0)
    assert sorted(lengths) == sorted(episode.length for episode in episodes)
    assert steps == lengths.sum()
    np.testing.assert_array_equal(np.argmax(rollout.terminated, axis=0), lengths - 1)


@pytest.mark.parametrize(
    "changes",
    [
        {"env": "Pendulum-v1", "env_kwargs": {"g": 1.6}},
        {"env": "Pendulum-v1", "wrapper": ["gymnasium.wrappers:ClipAction"]},
        {"env": lambda: gym.make("Pendulum-v1")},
    ],
)
def test_other_physics_go_through_gymnasium(changes):
    assert plan_of(**changes).config.backend == "gymnasium"
    with pytest.raises(UsageError, match="--backend auto"):
        plan_of(**changes, backend="compiled")


@pytest.mark.parametrize(
    "registration",
    [
        {"entry_point": "environments:Signal"},
        {"entry_point": "gymnasium.envs.classic_control:CartPoleEnv"},
        {"entry_point": "gymnasium.envs.classic_control:PendulumEnv", "kwargs": {"g": 1.6}},
    ],
)
def test_a_re_registered_id_goes_through_gymnasium(registration, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Pendulum-v1", **registration)
    monkeypatch.setitem(gym.registry, "Pendulum-v1", spec)
    assert plan_of("Pendulum-v1").config.backend == "gymnasium"
