"""A policy as a TFLite or ONNX file, which is run against the policy before it is written."""

import importlib.util
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from keras_pg.backend import tf
from keras_pg.errors import TrainingError, UsageError
from keras_pg.importing import environment
from keras_pg.policy import numpy_ops, spaces
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.runs.endpoints import Endpoints, flat_names
from keras_pg.runs.export import export

TRIALS, TOLERANCE = 200, 1e-3  # the latter, as a share of an output's size
MOST_TIES = 2  # trials in which rounding may tip a choice
PACKAGES = {".tflite": ["ai-edge-litert"], ".onnx": ["onnxruntime", "tf2onnx"]}
Runner = Callable[[Arrays], Arrays]


def convert(policy: Policy, suffix: str) -> tuple[bytes, Arrays, Arrays]:
    """The file, with the inputs and outputs on which it was checked."""
    inputs = _trial_inputs(policy)
    expected = _answers(policy, inputs)
    if suffix == ".tflite" and any(a.dtype == np.float64 for a in (inputs | expected).values()):
        raise UsageError(
            "TFLite has no float64, which this policy needs for its actions or for a very large "
            "observation. Export to .onnx, or declare the spaces float32 and train again."
        )
    content, run = (_tflite if suffix == ".tflite" else _onnx)(policy)
    found = run(inputs)
    for name, ours in expected.items():
        room = TOLERANCE * np.abs(ours).max() if ours.dtype.kind == "f" else 0
        wrong = ~(np.abs(found[name].astype(float) - ours) <= room).reshape(TRIALS, -1).all(axis=1)
        if wrong.sum() > MOST_TIES:
            raise TrainingError(
                f"The converted file gave another {name} than the policy in {wrong.sum()} of "
                f"{TRIALS} trials, so it was not written. Use the other format, or the SavedModel."
            )
    return content, inputs, expected


def require_packages(suffix: str) -> None:
    if not all(importlib.util.find_spec(name.replace("-", "_")) for name in PACKAGES[suffix]):
        raise UsageError(f"{suffix} needs: pip install {' '.join(PACKAGES[suffix])}")


def _tflite(policy: Policy) -> tuple[bytes, Runner]:
    from ai_edge_litert.interpreter import Interpreter

    with tempfile.TemporaryDirectory() as folder:
        export(policy, model := Path(folder, "model"), {})
        try:
            content = tf.lite.TFLiteConverter.from_saved_model(str(model)).convert()
        except Exception as error:  # its own class is not public
            raise TrainingError(
                f"TFLite cannot hold this policy. Try .onnx.\n{error!s:.1000}"
            ) from None
    runner = Interpreter(model_content=content).get_signature_runner()
    return content, lambda inputs: runner(**inputs)


def _onnx(policy: Policy) -> tuple[bytes, Runner]:
    import onnxruntime

    # Its import and its work would each leave this variable set.
    quietly = partial(environment, TF_CPP_MIN_LOG_LEVEL="3")
    with quietly():
        import tf2onnx

    serve = Endpoints(policy).signature()
    try:
        with quietly():
            model, _ = tf2onnx.convert.from_function(serve, serve.input_signature)
        content = model.SerializeToString()
        session = onnxruntime.InferenceSession(content)
    except Exception as error:  # a class for each of the runtime's statuses
        raise TrainingError(
            f"ONNX cannot hold this policy. Try .tflite.\n{error!s:.1000}"
        ) from None
    names = [output.name for output in session.get_outputs()]
    return content, lambda given: dict(zip(names, session.run(names, given), strict=True))


def _trial_inputs(policy: Policy) -> Arrays:
    """Spread as the observations of training were, so that the actions are not all at a bound."""
    encoding, rng, values = policy.observations, np.random.default_rng(0), []
    scale = policy.weights.get("normaliser/scale", np.ones(encoding.reals))
    reals = rng.standard_normal((TRIALS, encoding.reals)) / np.where(scale > 0, scale, 1)
    reals += policy.weights.get("normaliser/shift", 0)
    reals += 0 if encoding.origin is None else encoding.origin
    mask = np.ones((TRIALS, 0))
    if encoding.mask:
        mask = np.hstack(
            [
                rng.permuted(np.tile(np.arange(n) < (n + 1) // 2, (TRIALS, 1)), axis=1)
                for n in encoding.mask.options
            ]
        )
    flags = mask
    for index, (_, leaf) in enumerate(encoding.parts):
        if index in encoding.pictures or (leaf.discrete and index in encoding.places):
            drawn = rng.uniform(leaf.low, leaf.high + 1.0 * leaf.discrete, (TRIALS, leaf.size))
            drawn = np.floor(drawn) if leaf.discrete else drawn
        elif index in encoding.places:
            drawn = reals[:, encoding.places[index]]
        else:
            drawn, flags = flags[:, : leaf.size], flags[:, leaf.size :]
        values.append(drawn.reshape(TRIALS, *leaf.shape).astype(encoding.dtype_of(leaf)))
    inputs = dict(zip(flat_names("observation", encoding.tree), values, strict=True))
    if size := policy.blueprint.state_size:
        inputs["state"] = rng.uniform(-1, 1, (TRIALS, size)).astype(np.float32)
    return inputs | ({"mask": mask.astype(np.float32)} if encoding.takes_mask else {})


def _answers(policy: Policy, given: Arrays) -> Arrays:
    inputs: Any = policy.observations.join(
        numpy_ops, list(given.values())[: len(policy.observations.parts)]
    )
    if "mask" in given:
        inputs["mask"] = given["mask"] != 0
    samples, state = policy.network.act(inputs, given.get("state"), None)
    actions = [part for _, part in spaces.leaves(policy.actions.decode(numpy_ops, samples))]
    named = dict(zip(flat_names("action", policy.actions.tree), actions, strict=True))
    return named | ({"next_state": state} if "state" in given else {})
