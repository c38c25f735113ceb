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

FIRST_NEEDED = "env", "algo", "steps", "seed", "memory", "run_dir"
FIRST_OF_SECTION = {
    "env": "Environment",
    "algo": "Algorithm",
    "hidden_sizes": "Networks and exploration",
    "num_envs": "One iteration",
    "eval_every": "Evaluation",
    "run_dir": "The run",
}


def sections() -> dict[str, list[str]]:
    """The settings under each heading of the help and of the reference."""
    found: dict[str, list[str]] = {}
    for name in Config.model_fields:
        if name in FIRST_OF_SECTION:
            names = found[FIRST_OF_SECTION[name]] = []
        names.append(name)
    return found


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


def _group(remark: str, fields: Iterable[Any]) -> Any:
    group = dataclasses.make_dataclass("Group", fields, namespace={"__doc__": remark})
    return tyro.conf.OmitArgPrefixes[group]  # type: ignore[misc, valid-type]


def _in_sections() -> Any:
    remark = "Most runs need only these. The algorithm, task and preset may change any default."
    groups = [("main", _group(remark, [_as_flag(name, True) for name in FIRST_NEEDED]))]
    for title, names in sections().items():
        fields = [_as_flag(name, True) for name in names if name not in FIRST_NEEDED]
        groups.append((title.lower().replace(" ", "_"), _group(" ", fields)))
    return Annotated[_group(" ", groups), tyro.conf.arg(name="")]


if typing.TYPE_CHECKING:
    Flags = Any
    EnvironmentFlags = Any
else:
    Flags = _in_sections()
    EnvironmentFlags = _group(
        "By default, as in the run. Keyword arguments are laid over the run's.",
        [_as_flag(name, False) for name in names_of(Is.ENVIRONMENT)],
    )


def given_in(sections: Flags) -> Layer:
    return given(**{n: v for group in vars(sections).values() for n, v in vars(group).items()})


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
