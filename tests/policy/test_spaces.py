import json

import numpy as np
import pytest
from gymnasium import spaces
from helpers import randomise
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pg.backend import tf
from keras_pg.errors import UsageError
from keras_pg.learning.agent import Agent
from keras_pg.policy import numpy_ops
from keras_pg.policy.actions import ActionEncoding
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.observations import BadObservation, ObservationEncoding
from keras_pg.policy.spaces import describe, from_json, to_json
from keras_pg.runs.export import export
from keras_pg.settings.config import Settings

LARGEST = np.finfo(np.float32).max
shapes = st.sampled_from([(), (1,), (3,), (2, 2)])
boxes = st.sampled_from(
    [
        (-1, 1, np.float32),
        (0.1, 0.3, np.float64),
        (2, 2, np.float32),
        (0, np.inf, np.float32),
        (-np.inf, -5, np.float64),
        (-np.inf, np.inf, np.float16),
        (-LARGEST, LARGEST, np.float32),
        (0, 255, np.uint8),
        (-3, 10, np.int64),
        (0, 2**31 - 1, np.int32),
    ]
).flatmap(lambda box: shapes.map(lambda shape: spaces.Box(box[0], box[1], shape, box[2])))
choices = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.sampled_from([-2, 0, 10**9])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, (2, 2)])),
    st.builds(lambda: spaces.MultiDiscrete([[2, 3], [1, 5]], start=[[0, 1], [-2, 7]])),
)
any_space = st.recursive(
    boxes | choices,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=2).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from(["b", "a/é", "a é", "A"]), parts, min_size=1).map(
            spaces.Dict
        )
    ),
    max_leaves=4,
)


def encode_actions(space):
    return ActionEncoding(from_json(json.loads(json.dumps(to_json(describe(space, "action"))))))


def random_policy(observation_space, action_space):
    observations = ObservationEncoding(describe(observation_space, "observation"))
    blueprint = Blueprint(observations, encode_actions(action_space), [4], [4], critics=["v"])
    return randomise(Agent(blueprint, Settings.model_construct())).snapshot()


def draw(space):
    """Like `space.sample`, which overflows on the widest boxes."""
    encoding = encode_actions(space)
    rng = np.random.default_rng(1)
    samples = np.c_[
        rng.standard_normal((3, encoding.gaussians)), np.zeros((3, encoding.categoricals))
    ]
    batch = encoding.decode(numpy_ops, np.float32(samples))
    return batch, encoding.split(batch, 3)


@given(any_space, st.sampled_from([1, 1e3, 1e30]))
def test_every_action_is_legal(space, size):
    policy = random_policy(spaces.Discrete(2), space)
    for name in {"policy_mean/bias"} & policy.weights.keys():
        policy.weights[name] *= size
    with np.errstate(over="ignore"):
        assert all(space.contains(policy.sample(seed % 2, seed)) for seed in range(10))


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (spaces.Box(100, 1000, ()), [100, 550, 1000, 1000]),
        (spaces.Box(0, np.inf, ()), [0, 1, 2, 4]),
        (spaces.Box(-LARGEST, LARGEST, ()), [-1, 0, 1, 3]),
        (spaces.Box(-1e10, 1e10, ()), [-1, 0, 1, 3]),
        (spaces.Box(0.5, 1e10, ()), [0.5, 1.5, 2.5, 4.5]),
        (spaces.Box(-np.inf, -5, ()), [-7, -6, -5, -5]),
        (spaces.Box(2e9, 4e9, ()), [2e9, 3e9, 4e9, 4e9]),
        (spaces.Box(0, 10, (), np.int64), [0, 5, 10, 10]),
    ],
)
def test_where_samples_land(space, expected):
    found = encode_actions(space).decode(numpy_ops, np.float32([[-1], [0], [1], [3]]))
    np.testing.assert_allclose(found, expected)


@settings(max_examples=5)
@given(any_space, any_space)
def test_the_saved_model_gives_the_numpy_policys_actions(tmp_path, observation_space, action_space):
    policy = random_policy(observation_space, action_space)
    export(policy, tmp_path / "saved_model", {})
    model = tf.saved_model.load(tmp_path / "saved_model")
    batch, singles = draw(observation_space)
    for observation in (batch, singles[0]):
        found, expected = model.act(observation), policy(observation)
        tf.nest.assert_same_structure(found, expected, check_types=False)
        for theirs, ours in zip(*map(tf.nest.flatten, (found, expected)), strict=True):
            np.testing.assert_allclose(theirs.numpy(), ours, rtol=2e-3, atol=1e-5, strict=True)
        np.testing.assert_allclose(model.value(observation), policy.value(observation), atol=1e-4)
    drawn = tf.nest.map_structure(
        lambda part: np.asarray(part.numpy()), model.sample(singles[0], 7)
    )
    assert action_space.contains(drawn)


@given(any_space)
def test_training_and_inference_read_an_observation_alike(space):
    encoding, (batch, singles) = ObservationEncoding(describe(space, "observation")), draw(space)
    rows = encoding.blank(3)
    for index, observation in enumerate(singles):
        encoding.write(observation, rows, index)
    np.testing.assert_array_equal(rows["numbers"], encoding.read(batch)[0]["numbers"])


@pytest.mark.parametrize("value", [9, 12, 10.5])
def test_a_choice_outside_its_space_is_refused(value):
    encoding = ObservationEncoding(describe(spaces.Dict(gear=spaces.Discrete(2, start=10)), ""))
    with pytest.raises(BadObservation, match=rf"\['gear'\] is {value}.*10 to 11"):
        encoding.read({"gear": value})


@pytest.mark.parametrize("space", [spaces.Text(3), spaces.Sequence(spaces.Discrete(2))])
def test_an_unsupported_space_is_refused_by_name(space):
    with pytest.raises(UsageError, match=f"{type(space).__name__}.*--wrapper"):
        describe(spaces.Tuple([spaces.Discrete(2), space]), "observation")
