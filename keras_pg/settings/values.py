"""The types that settings have, with the forms in which people type them."""

import ast
import json
import math
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

WORDS = {"inf": math.inf, "infinity": math.inf, "nan": math.nan, "null": None}
WORDS |= {"true": True, "false": False}


class _Words(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(WORDS[node.id.lower()]) if node.id.lower() in WORDS else node


def read_keywords(value: Any) -> dict[str, Any]:
    """From a dict, or its text as JSON or as Python, which has tuples."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except json.JSONDecodeError:
            with suppress(SyntaxError, ValueError, TypeError):
                value = ast.literal_eval(_Words().visit(ast.parse(value.strip(), mode="eval")))
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        example = """'{"name": 1.5, "flag": true, "range": [0, Infinity]}'"""
        raise ValueError(f"expected a JSON object such as {example}")
    return {name: _literal(part) for name, part in value.items()}


def write_keywords(keywords: dict[str, Any]) -> dict[str, Any] | str:
    """As they are if both JSON and TOML can hold them, and otherwise as text."""

    def plain(value: Any) -> bool:
        if isinstance(value, dict):
            return all(isinstance(key, str) and plain(part) for key, part in value.items())
        if isinstance(value, list):
            return all(map(plain, value))
        return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))

    return keywords if plain(keywords) else repr(keywords)


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {_literal(key): _literal(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_literal, value))
    if getattr(value, "shape", None) == ():  # a NumPy number
        value = value.item()
    if value is None or type(value) in (str, int, float, bool):
        return value
    raise ValueError(
        f"a file cannot hold a {type(value).__name__}, so give it inside a function, as in "
        "keras_pg.train(lambda: MyEnv(data))"
    )


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _whole_number(value: Any) -> Any:
    """Lets a count be typed as 2e6."""
    if isinstance(value, str) and "e" in value.lower():
        with suppress(ValueError):
            return float(value)
    return _not_a_boolean(value)


def _one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str | int) or callable(value) else value


def _environment(value: Any) -> Any:
    if not (value is None or isinstance(value, str) or callable(value) or hasattr(value, "reset")):
        raise ValueError("expected an id, an environment, or a class or function that makes one")
    return value


Number = Annotated[float, BeforeValidator(_not_a_boolean)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_whole_number)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_whole_number)]
Sizes = Annotated[tuple[Count, ...], BeforeValidator(_one_or_many)]
Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
Keywords = Annotated[dict[str, Any], BeforeValidator(read_keywords)]
Folder = Annotated[Path, BeforeValidator(lambda v: Path(v) if isinstance(v, os.PathLike) else v)]
Environment = Annotated[Any, BeforeValidator(_environment)]
Reference = str | Callable[..., Any]  # module:Name, file.py:Name, or the thing itself
References = Annotated[tuple[Reference, ...], BeforeValidator(_one_or_many)]
