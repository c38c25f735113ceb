"""Reading summary.json."""

import html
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


SHOWN = [
    "env",
    "algo",
    "steps",
    "seconds",
    "return_mean",
    "return_std",
    "episodes",
    "last_return",
    "solved",
]


def as_table(summary: dict[str, Any], path: Path) -> str:
    """For a notebook."""
    facts = {"run": path} | {name: summary.get(name) for name in SHOWN}
    for key, values in summary.get("info", {}).items():
        facts |= {f"info/{key}/{name}": value for name, value in values.items()}
    cells = {
        n: f"{v:,.5g}" if isinstance(v, float) else str(v)
        for n, v in facts.items()
        if v is not None
    }
    rows = (
        f"<tr><th>{html.escape(n)}</th><td>{html.escape(v)}</td></tr>" for n, v in cells.items()
    )
    return f"<table>{''.join(rows)}</table>"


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
