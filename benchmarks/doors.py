"""Every interface, from launch to exit, on a small and a large task. Use an idle machine."""

import json
import os
import sys
import tempfile
from functools import partial

from racing import HERE, measure, race

TASKS = {
    "Acrobot-v1": {"env": "Acrobot-v1", "steps": 20_000},
    "84 × 84 pictures, readings, a mask and memory": {
        "env": f"{HERE}/environments.py:Camera",
        "steps": 4096,
        "memory": "gru",
        "eval_episodes": 16,
        "eval_every": 2048,
    },
}
TRAINER = """
with keras_pg.Trainer(keras_pg.Config(**settings)) as trainer:
    while trainer.steps < trainer.config.steps:
        trainer.iterate()
"""
CALLS = """
import timeit, numpy as np
from keras_pg.policy.spaces import map_leaves
seen = keras_pg.load("run").observations
figures = {}
for name, batch in {"µs for one": (), "µs for 100": (100,)}.items():
    shown = map_leaves(lambda leaf: np.zeros(batch + leaf.shape, leaf.dtype), seen.tree)
    state = np.tile(policy.initial_state(), (*batch, 1))
    mask = [np.ones((*batch, seen.mask.size), np.float32)] if seen.mask else []
    figures[name] = 1e5 * min(timeit.repeat(lambda: policy.step(shown, state, *mask), number=10))
print(json.dumps(figures))
"""


def doors(settings: dict) -> dict:
    flags = [x for name, value in settings.items() for x in ("--" + name.replace("_", "-"), value)]
    command = partial(partial, measure, sys.executable, "-m", "keras_pg")

    def python(code: str) -> partial:
        opening = f"import json, keras_pg\nsettings = {json.dumps(settings)}\n"
        return partial(measure, sys.executable, "-c", opening + code)

    saved_model = "import tensorflow as tf\npolicy = tf.saved_model.load('run/saved_model')"
    return {
        "train": command("train", *flags, "--run-dir", "run"),
        "keras_pg.train": python("keras_pg.train(**settings)"),
        "Trainer": python(TRAINER),
        "compare, 4 seeds": command("compare", *flags, "--seeds", 4),
        "tune, 2 trials": command("tune", *flags, "--trials", 2, "--confirm-seeds", 1),
        "evaluate": command("evaluate", "run"),
        "play": command("play", "run", "--video", "run.gif"),
        "plot": command("plot", "run"),
        "export to TFLite": command("export", "run", "--output", "run.tflite"),
        "export to ONNX": command("export", "run", "--output", "run.onnx"),
        "SavedModel": python(saved_model + CALLS),
        "keras_pg.load": python("policy = keras_pg.load('run')" + CALLS),
    }


if __name__ == "__main__":
    for title, settings in TASKS.items():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
            race(title, doors(settings), 1)
