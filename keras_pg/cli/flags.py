"""A flag for every setting. Flags carry text; `Config` gives it a type and checks it."""

import dataclasses
import traceback
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import tyro
from pydantic.fields import FieldInfo

from keras_pg.algorithms import ALGORITHMS
from keras_pg.errors import UsageError
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, flag, validate

METAVARS = {
    "env": "ID",
    "env_kwargs": "JSON",
    "eval_env_kwargs": "JSON",
    "wrapper": "MODULE:NAME",
    "algo": "{" + ",".join(ALGORITHMS) + "}",
    "hidden_sizes": "[N ...]",
    "critic_hidden_sizes": "[N ...]",
    "run_dir": "DIR",
    "cluster": "ADDRESS",
}


def default_of(field: FieldInfo) -> str:
    if isinstance(field.default, tuple):
        return " ".join(map(str, field.default))
    return "" if field.default in (None, {}) else str(field.default).lower()


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    literal = typing.get_origin(field.annotation) is Literal
    return typing.get_args(field.annotation) if literal else ()


def _as_flag(name: str, field: FieldInfo) -> tuple[str, Any, Any]:
    metavar = (
        "{" + ",".join(choices_of(field)) + "}" if choices_of(field) else METAVARS.get(name, "N")
    )
    hint = f"(default: {default_of(field)})" if default_of(field) else ""
    described = tyro.conf.arg(help=field.description, metavar=metavar, help_behavior_hint=hint)
    if name == "wrapper":
        return name, Annotated[tuple[str, ...], tyro.conf.UseAppendAction, described], ()
    kind: Any = bool if field.annotation is bool else tuple[str, ...] if "sizes" in name else str
    return name, Annotated[kind | None, tyro.conf.DisallowNone, described], None


_Flags = dataclasses.make_dataclass(
    "Settings",
    [_as_flag(name, field) for name, field in Config.model_fields.items()],
    namespace={"__doc__": "The algorithm and the environment's preset may change a default."},
)
if typing.TYPE_CHECKING:
    Settings = Any
else:
    Settings = tyro.conf.OmitArgPrefixes[_Flags]


def given(**values: Any) -> Layer:
    """The flags that were typed, as checked settings."""
    typed = {name: value for name, value in values.items() if value is not None}
    if not typed.get("wrapper"):
        typed.pop("wrapper", None)
    return validate(typed, flag)


def require_count(name: str, value: int) -> None:
    if value < 1:
        raise UsageError(f"{name} cannot be {value}: expected 1 or more.")


@contextmanager
def before_training() -> Iterator[None]:
    """An exception in the user's code keeps its traceback, and exits as a wrong environment."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise UsageError(
            f"Loading the environment raised {error!r}. Its traceback is above."
        ) from None
