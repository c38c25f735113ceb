"""A flag for every setting. Flags carry text; `Config` gives it a type and checks it."""

import dataclasses
import traceback
import typing
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

import tyro
from pydantic.fields import FieldInfo

from keras_pg.errors import TrainingError, UsageError, reporting_files
from keras_pg.settings.config import Config, names_of, traits_of
from keras_pg.settings.layering import Layer, flag, validate
from keras_pg.settings.traits import Is, Shown


def default_of(field: FieldInfo) -> str:
    if isinstance(field.default, tuple):
        return " ".join(map(str, field.default))
    return "" if field.default in (None, {}) else str(field.default).lower()


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    literal = typing.get_origin(field.annotation) is Literal
    return typing.get_args(field.annotation) if literal else ()


def _as_flag(name: str, with_default: bool) -> tuple[str, Any, Any]:
    field = Config.model_fields[name]
    usual = Shown("{" + ",".join(choices_of(field)) + "}" if choices_of(field) else "N")
    shown, switch = traits_of(Shown).get(name, usual), field.annotation is bool
    hint = f"(default: {default_of(field)})" if with_default and default_of(field) else ""
    metavar = None if switch else shown.metavar
    described = tyro.conf.arg(help=field.description, metavar=metavar, help_behavior_hint=hint)
    if shown.repeats:
        return name, Annotated[tuple[str, ...], tyro.conf.UseAppendAction, described], ()
    kind: Any = bool if switch else tuple[str, ...] if "..." in shown.metavar else str
    return name, Annotated[kind | None, tyro.conf.DisallowNone, described], None


def _group(title: str, remark: str, names: Iterable[str], with_default: bool) -> Any:
    fields = [_as_flag(name, with_default) for name in names]
    group = dataclasses.make_dataclass(title, fields, namespace={"__doc__": remark})
    return tyro.conf.OmitArgPrefixes[group]  # type: ignore[misc, valid-type]


if typing.TYPE_CHECKING:
    Flags = Any
    EnvironmentFlags = Any
else:
    _REMARK = "The algorithm and the environment's preset may change a default."
    Flags = _group("Settings", _REMARK, Config.model_fields, True)
    _REMARK = "By default, as in the run. Keyword arguments are laid over the run's."
    EnvironmentFlags = _group("Environment", _REMARK, names_of(Is.ENVIRONMENT), False)


def given(**values: Any) -> Layer:
    """The flags that were typed, as checked settings."""
    untyped = {name: () for name, shown in traits_of(Shown).items() if shown.repeats}
    typed = {name: v for name, v in values.items() if v is not None and v != untyped.get(name)}
    return validate(typed, flag)


def require_count(name: str, value: int) -> None:
    if value < 1:
        raise UsageError(f"{name} cannot be {value}: expected 1 or more.")


@contextmanager
def before_training() -> Iterator[None]:
    """An exception in the user's code keeps its traceback, and exits as a wrong environment."""
    try:
        with reporting_files():
            yield
    except (UsageError, TrainingError) as error:
        raise UsageError(str(error)) from None
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code == 143:  # our own, for SIGTERM
            raise
        traceback.print_exc()
        raise UsageError(
            f"Loading the environment raised {error!r}. Its traceback is above."
        ) from None
