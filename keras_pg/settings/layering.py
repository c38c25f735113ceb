"""Reads, layers and writes settings: defaults, algorithm, preset, file, flags."""

import json
import tomllib
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from keras_pg.algorithms import ALGORITHMS
from keras_pg.errors import UsageError, did_you_mean
from keras_pg.settings.config import Config

Layer = dict[str, Any]

# A layer that sets the first of a pair alone sets both, whatever lower layers said.
FOLLOWERS = {
    "hidden_sizes": "critic_hidden_sizes",
    "minibatches": "critic_minibatches",
    "entropy_bonus": "final_entropy_bonus",
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def validate(values: Mapping[str, Any], spell: Callable[[str], str] = str) -> Layer:
    """The values in their proper types. `spell` names a setting as the user wrote it."""
    for name in values:
        if name not in Config.model_fields:
            hint = did_you_mean(name, Config.model_fields) or " See `keras-pg train --help`."
            raise UsageError(f"{spell(name)} is not a setting.{hint}")
    try:
        layer = Config(**values).given()
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        expected = first["msg"].removeprefix("Value error, ")
        raise UsageError(
            f"{spell(name)} cannot be {values[name]!r}: {expected[0].lower()}{expected[1:]}.\n"
            f"{name}: {Config.model_fields[name].description}"
        ) from None
    if layer.get("algo", "ppo") not in ALGORITHMS:
        raise UsageError(
            f"{spell('algo')} cannot be {layer['algo']!r}: expected one of "
            f"{', '.join(ALGORITHMS)}.{did_you_mean(layer['algo'], ALGORITHMS)}"
        )
    return layer


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. Expected lines such as gamma = 0.99 or "
            "env = 'CartPole-v1', with text and paths in single quotes, saved as UTF-8."
        ) from None


def read_layer(path: Path) -> Layer:
    return validate(read_toml(path), lambda name: f"{name} in {path}")


def to_toml(values: Mapping[str, Any]) -> str:
    # TOML has no null, so keyword arguments that might hold one are kept as JSON text.
    as_json = {
        name: json.dumps(value)
        for name, value in values.items()
        if isinstance(value, dict) and "null" in json.dumps(value)
    }
    # An empty table stays on one line, or it would swallow a setting that is typed at the end.
    empty = [name for name, value in values.items() if value == {}]
    filled = {name: value for name, value in {**values, **as_json}.items() if name not in empty}
    return "".join(f"{name} = {{}}\n" for name in empty) + tomli_w.dumps(filled)


def merge(*layers: Mapping[str, Any]) -> Layer:
    """Later layers win."""
    merged: Layer = {}
    for layer in layers:
        merged |= {follower: layer[name] for name, follower in FOLLOWERS.items() if name in layer}
        merged |= layer
    return merged


def presets_of(env_id: str | None) -> dict[str, Any]:
    """An environment's default `algo`, and a table of tuned settings for each algorithm."""
    for file in resources.files("keras_pg.settings").joinpath("presets").iterdir():
        if file.name == f"{env_id}.toml":
            return tomllib.loads(file.read_text(encoding="utf-8"))
    return {}


def resolve(given: Layer, env_id: str | None) -> Config:
    """Fills in what was not given from the preset, the algorithm and the general defaults."""
    presets = presets_of(env_id)
    defaults = dict(Config())
    algo = given.get("algo", presets.get("algo", defaults["algo"]))
    given = {name: value for name, value in given.items() if value is not None}
    layers = defaults, ALGORITHMS[algo].defaults, presets.get(algo, {}), given, {"algo": algo}
    merged = merge(*layers)
    merged |= {
        follower: merged[name] for name, follower in FOLLOWERS.items() if merged[follower] is None
    }
    return Config(**merged)
