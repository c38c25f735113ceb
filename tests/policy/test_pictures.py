import numpy as np
import pytest
from environments import Lamp
from gymnasium.spaces import Box
from helpers import agent_of, collect, learn, plan_of, randomise
from scipy import signal

from keras_pg.algorithms import ALGORITHMS
from keras_pg.policy import numpy_ops, tensor_ops
from keras_pg.policy.layers import convolution
from keras_pg.policy.network import Memory
from keras_pg.policy.pictures import picture_of
from keras_pg.policy.spaces import describe


@pytest.mark.parametrize(
    ("space", "layout"),
    [
        (Box(0, 255, (210, 160, 3), np.uint8), ((210, 160), 3)),
        (Box(0, 255, (4, 84, 84), np.uint8), ((84, 84), 4)),
        (Box(0, 255, (4, 48, 64, 3), np.uint8), ((48, 64), 12)),
        (Box(0, 255, (64, 64), np.uint8), ((64, 64), 1)),
        (Box(0, 1, (3, 32, 32)), ((32, 32), 3)),
        (Box(0, 1, (10, 10, 4), bool), ((10, 10), 4)),
        (Box(0, 2, (6, 7), np.int8), ((6, 7), 1)),
        (Box(-np.inf, np.inf, (30, 8)), None),
        (Box(-1, 1, (15, 7)), None),
        (Box(0, 1000, (10, 10), np.int64), None),
        (Box(0, 255, (128,), np.uint8), None),
    ],
    ids=str,
)
def test_what_is_a_picture(space, layout):
    picture = picture_of(describe(space, "observation"), "picture")
    assert (picture and (picture.sides, picture.channels)) == layout
    if picture:
        frames = np.random.default_rng(0).random((2, *space.shape))
        restored = picture.as_declared(numpy_ops, picture.channels_last(numpy_ops, frames))
        np.testing.assert_array_equal(restored, frames)


@pytest.mark.parametrize("xp", [numpy_ops, tensor_ops], ids=["NumPy", "TensorFlow"])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_matches_scipy_and_loses_no_edge(xp, stride):
    rng = np.random.default_rng(0)
    pictures, kernel = (rng.random(s, np.float32) for s in ((1, 7, 6, 2), (3, 3, 2, 1)))
    padded = np.pad(pictures[0], [(0, 0), (0, stride - 1), (0, 0)])
    expected = signal.correlate(padded, kernel[..., 0], "valid")[::stride, ::stride] + 2
    np.testing.assert_allclose(
        convolution(xp, kernel, 2.0, stride, pictures)[0], expected, rtol=1e-5
    )


@pytest.mark.parametrize("shape", [(6, 6, 1), (3, 40, 37)], ids=str)
def test_a_pixel_in_the_corner_is_learned(shape):
    settings = {
        "steps": 4000,
        "rollout_steps": 5,
        "minibatches": 5,
        "learning_rate": 3e-3,
        "env_kwargs": {"shape": shape},
    }
    assert learn(Lamp, **settings)[0] == 1


@pytest.mark.parametrize(
    ("side", "memory", "algo"),
    [(40, "gru", "ppo"), (6, "gru", "ppo"), *((40, "none", algo) for algo in ALGORITHMS)],
)
def test_features_that_have_drifted_do_not_saturate_the_hidden_layer(side, memory, algo):
    sizes = [64] if memory == "none" else [64, 64]  # so that the first layer's output is in view
    settings = {"algo": algo, "memory": memory, "hidden_sizes": sizes}
    agent = agent_of(Lamp, env_kwargs={"shape": (side, side, 1)}, **settings)
    agent.assign({"picture_0_features/bias": np.full(128, 50, np.float32)})
    policy, blank = agent.snapshot(), np.zeros((1, agent.blueprint.state_size), np.float32)
    inputs, _ = policy.observations.read(np.zeros((side, side, 1), np.uint8), None)
    features = policy.network.features(inputs, blank[:, 64:])
    if memory == "none":
        hidden, _ = policy.network.trunk("policy", features, None)
    else:
        hidden, _ = policy.network.remembered("policy", features, Memory(blank[:, :64]))
    assert np.mean(abs(hidden[0, :64]) > 0.99) < 0.05


@pytest.mark.parametrize(("algo", "normalised"), [("a2c", False), ("ppo", True)])
def test_without_a_camera_the_algorithm_decides_on_normalised_layers(algo, normalised):
    assert plan_of("Pendulum-v1", algo=algo).config.normalise_layers == normalised


def test_a_picture_is_stored_as_bytes_and_the_actor_sees_what_the_update_sees():
    settings = {"env_kwargs": {"shape": (2, 45, 40, 3)}}
    stored = collect(plan_of(Lamp, **settings))[0].rollout.inputs
    assert (stored["picture_0"].dtype, stored["numbers"].size) == (np.uint8, 0)
    agent, inputs = (
        randomise(agent_of(Lamp, **settings), 0.05),
        {n: a[0] for n, a in stored.items()},
    )
    logits = [
        n.distribution(n.features(inputs))[0].logits
        for n in (agent.network, agent.snapshot().network)
    ]
    assert np.ptp(logits[0], axis=0).min() > 1e-5
    np.testing.assert_allclose(*logits, atol=1e-6)
    assert plan_of(Lamp, images="flat").task.observations.reals == 36
