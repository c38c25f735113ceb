"""Memory, a mask, a picture and a user's own parts in one run, through every door."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from environments import Everything, Signal
from helpers import BRIEF, ENVIRONMENTS, TINY, flags, latest, learn, plan_of, run_python

import keras_pg
from keras_pg.backend import keras, tf
from keras_pg.runs import conversion

OWN = """
import keras
import keras_pg
from keras.layers import *

class Eyes(keras.Model):
    def __init__(self):
        super().__init__()
        self.see = keras.Sequential([Conv2D(2, 2), BatchNormalization(), Flatten()])
        self.mix = keras.Sequential([Dense(6), Dropout(0.5), LayerNormalization()])

    def call(self, seen):
        parts = [self.see(seen["camera"]), seen["gear"], seen["speed"]]
        return self.mix(keras.ops.concatenate(parts, 1))

SIGNS = keras_pg.Algorithm(weight=lambda step: keras.ops.sign(step.returns - step.v))
"""


@pytest.fixture(scope="module", params=["built-in", "own"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("combined")
    settings = BRIEF | {"memory": "gru", "memory_size": 5, "learning_rate": 0.05, "keep": "last"}
    if request.param == "own":
        (folder / "own.py").write_text(OWN)
        settings |= {"network": f"{folder}/own.py:Eyes", "algo": f"{folder}/own.py:SIGNS"}
    env = f"{ENVIRONMENTS}:Everything"
    return keras_pg.train(
        env, **settings | {"workers": 1}, max_episode_steps=4, run_dir=folder / "run"
    )


def episode(policy):
    """Each step's arguments, and what the NumPy policy answered."""
    env, state, steps = Everything(), policy.initial_state(), []
    env.observation_space.seed(0)
    observation, _ = env.reset(seed=0)
    for _ in range(4):
        arguments = observation, state, env.action_masks()
        action, state = policy.step(*arguments)
        steps.append((arguments, action, state))
        observation, *_ = env.step(action)
    return steps


def test_the_saved_model_steps_as_the_numpy_policy_does(run):
    model, policy = tf.saved_model.load(run.saved_model), keras_pg.load(run.path)
    np.testing.assert_array_equal(model.initial_state(), policy.initial_state())
    for (observation, state, mask), action, after in episode(policy):
        for form in (mask, mask.astype(bool), mask.tolist()):
            found = model.step(observation, state, form)
            np.testing.assert_array_equal(found[0], action)
            np.testing.assert_allclose(found[1], after, atol=1e-4)
        for each in (model, policy):
            drawn, _ = each.sample_step(observation, state, 3, mask)
            assert mask[np.asarray(drawn) + np.array([0, -2])].all()
    assert after[:5].any()
    for each in (model, policy):
        for call in (lambda p: p.act(observation, mask), lambda p: p.step(observation, state)):
            with pytest.raises(Exception, match=r"policy\.step\(observation, state, mask\)"):
                call(each)


def test_tflite_and_onnx_step_as_it_does(run, cli):
    for file in ("p.tflite", "p.onnx"):
        status, output, error = cli("export", run.path, "--output", file)
        assert (status, error[:200] * status) == (0, "")
        assert "input   mask: float32 [batch, 7]" in output
    lite = Interpreter("p.tflite").get_signature_runner()
    session = onnxruntime.InferenceSession("p.onnx")
    for (observation, state, mask), action, after in episode(keras_pg.load(run.path)):
        given = {f"observation_{name}": part for name, part in observation.items()}
        given = {n: np.float32([a]) for n, a in (given | {"state": state, "mask": mask}).items()}
        given["observation_gear"] = np.int64(given["observation_gear"])
        answers = lite(**given)
        for found in (
            [answers["action"], answers["next_state"]],
            session.run(["action", "next_state"], given),
        ):
            np.testing.assert_array_equal(found[0][0], action)
            np.testing.assert_allclose(found[1][0], after, atol=1e-4)


def test_a_file_that_disagrees_with_the_policy_is_not_written(run, cli, monkeypatch):
    wrong = {"action": np.zeros((conversion.TRIALS, 2))}
    monkeypatch.setattr(conversion, "export", lambda *_: None)
    monkeypatch.setattr(conversion, "_tflite", lambda _: (b"file", lambda inputs: wrong))
    status, _, error = cli("export", run.path, "--output", "p.tflite")
    assert (status, "another action" in error, Path("p.tflite").exists()) == (1, True, False)


def test_it_evaluates_and_resumes(run, cli):
    result = json.loads(cli("evaluate", run.path, "--json")[1])
    assert result["return_mean"] == run.summary["return_mean"]
    copy = shutil.copytree(run.path, "copy")
    status, output, _ = cli("train", "--resume", copy, "--steps", 512, "--workers", 0)
    assert status == 0
    assert "a GRU of 5, masked by action_masks()" in output.splitlines()[0]
    before, after = latest(run.path).state, latest(copy).state
    learned = [n for n in before if n.endswith(("kernel", "shared_network/0000"))]
    assert [n for n in learned if np.array_equal(before[n], after[n])] == []


@pytest.mark.parametrize("algo", ["reinforce", "a3c"])
def test_other_algorithms_take_it_all_too(algo):
    _, history = learn(Everything, 2, algo=algo, memory="gru", memory_size=5, **BRIEF, eager=True)
    assert history[-1]["loss/policy"] != 0


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda: 3, "Expected a Keras model or layer"),
        (lambda: keras.layers.Conv2D(1, 1), "cannot take inputs of shape"),
        (lambda: keras.layers.Lambda(lambda x: x - keras.ops.mean(x, 0)), "mixes the rows"),
        (lambda: keras.layers.Lambda(lambda x: x + tf.random.normal(tf.shape(x))), "draws noise"),
    ],
)
def test_a_network_that_would_break_the_ratio_is_refused(network, message):
    with pytest.raises(keras_pg.UsageError, match=message):
        keras_pg.Trainer(plan_of(Signal, network=network))


def test_an_objective_that_takes_its_own_mean_is_refused():
    algo = keras_pg.Algorithm(objective=lambda step: tf.reduce_mean(step.log_pi * step.weights))
    with pytest.raises(keras_pg.UsageError, match="a value for each step"):
        learn(Signal, algo=algo)


def test_the_update_runs_on_the_device_that_is_asked_for(cli):
    code = f"""
import tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
second = tf.config.list_logical_devices("CPU")[1:]
listed = tf.config.list_logical_devices
tf.config.list_logical_devices = lambda kind=None: second if kind == "GPU" else listed(kind)
import keras_pg
with keras_pg.Trainer(keras_pg.Config(env="CartPole-v1", device="gpu", **{TINY})) as trainer:
    trainer.iterate()
print({{v.device[-5:] for v in trainer.student.all_variables()}}, trainer.iterations)
"""
    assert run_python(code) == "{'CPU:1'} 1\n"
    arguments = "train", "--env", "CartPole-v1", *flags(BRIEF), "--run-dir", "run"
    assert "sees no GPU" in cli(*arguments, "--device", "gpu")[2]
    assert not Path("run/config.toml").exists()
