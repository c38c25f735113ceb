"""Checks and layers settings: general defaults, the algorithm's, a preset, a file, flags."""

import logging
import tomllib
from collections.abc import Callable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from keras_pg.algorithms import ALGORITHMS, NATURAL_STEPS, ONE_STEP_PER_BATCH, Algorithm
from keras_pg.errors import UsageError, did_you_mean
from keras_pg.settings.config import Config, names_of, traits_of
from keras_pg.settings.references import is_reference, load_algorithm
from keras_pg.settings.traits import Follows, Is

Layer = dict[str, Any]

logger = logging.getLogger("keras_pg")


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
            f"{spell(name)} cannot be {values[name]!r:.300}: {expected[0].lower()}{expected[1:]}.\n"
            f"{name}: {Config.model_fields[name].description}"
        ) from None
    algo = layer.get("algo")
    if isinstance(algo, str) and algo not in ALGORITHMS and not is_reference(algo):
        raise UsageError(
            f"{spell('algo')} cannot be {algo!r}: expected one of {', '.join(ALGORITHMS)}, or "
            f"file.py:NAME.{did_you_mean(algo, ALGORITHMS)}"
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
    """A setting to a line: a table would swallow a setting that is typed at the end."""

    def pair(name: str, value: Any) -> str:
        return tomli_w.dumps({name: 0}).removesuffix("0\n") + inline(value)

    def inline(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(pair(*item) for item in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(inline, value))}]"
        return tomli_w.dumps({"_": value}).removeprefix("_ = ").removesuffix("\n")

    return "".join(pair(*item) + "\n" for item in values.items())


def merge(*layers: Mapping[str, Any]) -> Layer:
    """Later layers win."""
    merged: Layer = {}
    for layer in layers:
        followers = traits_of(Follows).items()
        merged |= {name: layer[it.leader] for name, it in followers if it.leader in layer}
        merged |= layer
    return merged


def override(recorded: Layer, *layers: Layer) -> Layer:
    """Lays new settings over those of a file, less what the file chose for other conditions."""
    kept, given = dict(recorded), merge(*layers)
    if "steps" in given and kept.get("eval_every") == usual_eval_every(kept.get("steps", 0)):
        del kept["eval_every"]
    if kept.get("algo", given.get("algo")) != given.get("algo", kept.get("algo")):
        dropped = [name for name in names_of(Is.PER_ALGORITHM) if kept.pop(name, None) is not None]
        if unused := [name for name in dropped if name not in given]:
            logger.warning(
                "These settings were for %s, so %s takes its own: %s.",
                *(layer["algo"] for layer in (recorded, given)),
                ", ".join(unused),
            )
    return merge(kept, given)


def usual_eval_every(steps: int) -> int:
    return max(steps // 10, 1)


def presets_of(env_id: str | None) -> dict[str, Any]:
    """An environment's default `algo`, and a table of tuned settings for each algorithm."""
    for file in resources.files(__package__).joinpath("presets").iterdir():
        if file.name == f"{env_id}.toml":
            return tomllib.loads(file.read_text(encoding="utf-8"))
    return {}


def algorithm_of(given: Layer, env_id: str | None) -> Any:
    return given.get("algo", presets_of(env_id).get("algo", Config.model_fields["algo"].default))


def defaults_of(row: Algorithm) -> Layer:
    # Many steps on one batch would be steps on another policy's data.
    cautious = {} if row.corrects_for_reuse else ONE_STEP_PER_BATCH
    natural = NATURAL_STEPS if row.step_rule == "natural-gradient" else {}
    layer = {**cautious, **natural, **row.defaults}
    return validate(layer, lambda name: f"{name} in the algorithm's defaults")


def resolve(given: Layer, env_id: str | None, suited: Layer | None = None) -> Config:
    """Fills in what was not given. `suited` holds the defaults that follow from the spaces."""
    algo = algorithm_of(given, env_id)
    own = defaults_of(load_algorithm(algo))
    preset = presets_of(env_id).get(algo, {})
    given = {name: value for name, value in given.items() if value is not None}
    general = {name: value for name, value in Config() if value is not None}
    chosen = merge(general, suited or {}, own, preset, given, {"algo": algo})
    if "final_entropy_bonus" not in given:  # a bonus rises only where the user asks for that
        chosen["final_entropy_bonus"] = min(chosen["final_entropy_bonus"], chosen["entropy_bonus"])
    return Config(**chosen)
