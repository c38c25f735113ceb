"""Reading summary.json."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from keras_pg.runs.files import Damaged, check_format


class _Versioned(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    format_version: int


class _Summary(_Versioned):
    """The keys that commands rely on."""

    env: str
    steps: int
    policy_step: int
    seconds: float
    return_mean: float
    cut_episodes: int
    last_return: float | None = None
    fingerprint: str | None = None


def read_summary(path: Path, remedy: str) -> dict[str, Any]:
    try:
        summary: dict[str, Any] = json.loads(path.read_bytes())
    except OSError as error:
        raise Damaged(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except ValueError as error:
        raise Damaged(f"{path} is damaged ({error}). {remedy}") from None
    try:
        _Versioned.model_validate(summary)
        check_format(summary, path)  # a newer format may have other keys
        _Summary.model_validate(summary)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{first['loc'][0]}: {first['msg'].lower()}" if first["loc"] else "not an object"
        raise Damaged(f"{path} is damaged ({fault}). {remedy}") from None
    return summary
