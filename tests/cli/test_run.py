"""One real run through train.py, and everything that a user then does with it."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from helpers import ROOT, code_blocks, run_command, run_python
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import keras_pg

TAGS = {
    "episode/return",
    "episode/length",
    "evaluation/return",
    "loss/policy",
    "loss/value",
    "policy/std",
    "policy/entropy",
    "policy/kl",
    "critic/explained_variance",
    "speed/steps_per_second",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first run é")
    command = [
        sys.executable,
        ROOT / "train.py",
        "--env",
        "MountainCarContinuous-v0",
        "--steps",
        "1.5e6",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    [run] = (folder / "logs" / "MountainCarContinuous-v0").iterdir()
    return run, done


@pytest.fixture
def run(trained):
    return trained[0]


def test_it_solves_the_task_and_says_what_to_do_next(trained):
    run, done = trained
    summary = json.loads((run / "summary.json").read_text())
    assert summary["return_mean"] > 90
    assert (summary["algo"], summary["backend"], summary["episodes"]) == (
        "reinforce-baseline",
        "compiled",
        200,
    )
    assert done.stderr == ""
    for phrase in (": solved (threshold 90)", "tensorboard --logdir", "tf.saved_model.load("):
        assert phrase in done.stdout


def test_tensorboard_and_the_csv_hold_the_same_curves(run):
    events = EventAccumulator(str(run)).Reload()
    assert set(events.Tags()["scalars"]) >= TAGS
    assert "weights/policy_mean/kernel" in events.Tags()["histograms"]
    assert events.Images("policy/clip")[0].encoded_image_string.startswith(b"GIF")
    assert events.PluginTagToContent("hparams")
    assert b"input_gain = 3" in events.Tensors("settings")[0].tensor_proto.string_val[0]
    rows = list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))
    for tag in TAGS:
        stored = [(int(row["step"]), float(row[tag])) for row in rows if row[tag]]
        np.testing.assert_allclose(
            [(e.step, e.value) for e in events.Scalars(tag)], stored, rtol=1e-6
        )


def test_the_saved_model_needs_tensorflow_alone(run):
    code = """
import sys, json
sys.modules["keras_pg"] = None
import numpy as np, tensorflow as tf
policy = tf.saved_model.load(sys.argv[1])
def refused(observation):
    try:
        policy.act(observation)
    except tf.errors.InvalidArgumentError:
        return True
state = [-0.5, 0.01]
wrong = [1.0], [1.0] * 4, [[state]], 1.0, [np.nan, 0], [0, np.inf]
print(json.dumps({
    "one": tf.saved_model.load(sys.argv[1]).act(state).numpy().tolist(),
    "batch": policy.act(np.array([state] * 2)).numpy().tolist(),
    "served": policy.signatures["serving_default"](observation=[state])["action"].numpy().tolist(),
    "value": float(policy.value(state)),
    "drawn": [float(policy.sample(state, seed)[0]) for seed in (7, 7, 8)],
    "refused": [refused(bad) for bad in wrong],
}))
"""
    found, ours = json.loads(run_python(code, run / "saved_model")), keras_pg.load(run)
    for name in ("one", "batch", "served"):
        np.testing.assert_allclose(np.ravel(found[name]), ours([-0.5, 0.01])[0], atol=1e-5)
    assert np.shape(found["one"]) == (1,)
    assert 80 < found["value"] < 105
    assert found["drawn"][0] == found["drawn"][1] != found["drawn"][2]
    assert found["refused"] == [True] * 6


@pytest.mark.parametrize(("page", "examples"), [("README.md", 2), ("docs/inference.md", 5)])
def test_the_documented_recipes_give_the_policys_actions(run, cli, page, examples):
    shutil.copytree(run, "logs/car")
    ran = []
    for language, code in code_blocks(page):
        if language == "bash" and code.startswith("keras-pg export"):
            assert [cli(*line.split()[1:])[0] for line in code.splitlines()] == [0, 0]
        elif language == "python" and (
            "logs/car" in code or "action = " in code or "train(" in code
        ):
            exec(code, names := {})
            ran.append(code)
            if "total" in names:
                assert names["total"] > 90
            elif "trainer" in names:
                assert names["run"].summary["return_mean"] > -250
                assert names["policy"]([-1, 0, 0]).shape == (1,)
                assert names["metrics"]["episode/return"] > 8
            else:
                expected = keras_pg.load(run)([-0.5, 0.01])
                np.testing.assert_allclose(names["action"], expected, atol=1e-4)
    assert len(ran) == examples


def test_load_needs_no_tensorflow(run):
    code = "import sys, keras_pg; action = keras_pg.load(sys.argv[1])([0, 0]); "
    code += "print(action.shape, bool({'tensorflow', 'gymnasium', 'scipy'} & set(sys.modules)))"
    assert run_python(code, run) == "(1,) False\n"
    with pytest.raises(ValueError, match="shape"):
        keras_pg.load(run)([0, 0, 0])


def test_what_keras_imports_in_passing_waits_until_it_is_used():
    code = """
import sys, keras_pg.backend
print({"scipy.signal", "matplotlib.pyplot"} & set(sys.modules))
from keras_pg.importing import put_off
with put_off("tabnanny"):
    import tabnanny
print("tabnanny" in sys.modules, tabnanny.verbose, "tabnanny" in sys.modules)
"""
    assert run_python(code) == "set()\nFalse 0 True\n"


def test_evaluate_repeats_the_summary_after_a_move(run, cli):
    moved = shutil.copytree(run, "moved [2]")
    result = json.loads(cli("evaluate", moved, "--json")[1])
    assert result["return_mean"] == json.loads((run / "summary.json").read_text())["return_mean"]
    margin = 1.972 * result["return_std"] / 199**0.5
    assert np.subtract(result["return_interval"], result["return_mean"]) == pytest.approx(
        [-margin, margin], rel=1e-3
    )
    harder = cli("evaluate", moved, "--episodes", 2, "--env-kwargs", '{"goal_velocity": 1}')[1]
    assert "over 2 fresh episodes." in harder, "the registry's threshold is for another task"
    assert "another observation space" in cli("evaluate", moved, "--env", "CartPole-v1")[2]


@pytest.mark.parametrize("name", ["car.gif", "new folder/car.mp4"])
def test_play_writes_a_video(run, name):
    assert run_command("play", run, "--video", name).returncode == 0
    frames = imageio.imread(name, index=None)
    assert frames.shape[1:3] == (400, 600)
    assert not np.array_equal(frames[0], frames[-1])


def test_plot_draws_the_curve_and_the_maps(run, cli):
    assert cli("plot", run, "--output", "run.svg")[0] == 0
    for title in ("episode/return", "V(s)", "std"):
        assert title in Path("run.svg").read_text()


def test_an_occupied_folder_is_refused_and_left_untouched(run, cli):
    def listing():
        return {path: path.stat().st_mtime_ns for path in [run, *run.rglob("*")]}

    before = listing()
    status, _, error = cli("train", "--env", "CartPole-v1", "--run-dir", run)
    assert (status, listing()) == (2, before)
    assert "--resume" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean train"),
        ("train --env CartPole-v1 --gama 1", "--gamma"),
        ("train --env CartPole-v1 --gamma 2", "--gamma cannot be '2'"),
        ("train --env CartPole-v1 --steps many", "--steps cannot be 'many'"),
        ("train --env CartPole-v1 --env-kwargs {a:1}", "--env-kwargs cannot be"),
        ("train --config nowhere.toml", "Cannot read nowhere.toml"),
        ("train --resume nowhere", "not a run's folder"),
        ("evaluate .", "not a run's folder"),
        ("play . --video car.avi", ".gif or .mp4"),
        ("plot . --output curves.png", "no run in"),
        ("compare --env CartPole-v1 --algos ppo sac", "--algos cannot be 'sac'"),
        ("tune --env CartPole-v1 --trials 0", "--trials cannot be 0"),
    ],
)
def test_a_wrong_command_exits_with_2_and_writes_nothing(cli, arguments, message):
    status, _, error = cli(*arguments.split())
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in error
    assert "Traceback" not in error
