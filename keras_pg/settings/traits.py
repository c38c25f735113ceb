"""What can be true of a setting. `Config` writes these on its fields, and all else asks there."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any


class Is(Enum):
    ADJUSTABLE = "it may change on a resume"
    ENVIRONMENT = "it describes the environment, so `evaluate` and `play` take it too"
    MEASURE = "it defines the task or its measurement, so `tune` cannot search it"
    PER_ALGORITHM = "its value suits one algorithm, and is not carried over to another"
    STRUCTURE = "it shapes the networks, so --start-from keeps it"
    DIAL = "the traced graphs do not hold its value, so runs that differ in it share them"
    REFERENCE = "it may name something in a file of the user's"


@dataclass(frozen=True)
class Follows:
    """A layer that gives `leader` and not this setting gives both."""

    leader: str


@dataclass(frozen=True)
class IdleIf:
    """When the setting plays no part, as a function of the settings and the action's encoding."""

    condition: Callable[[Any, Any], bool]


@dataclass(frozen=True)
class Shown:
    """How the flag's value appears in the help, and whether the flag may repeat."""

    metavar: str
    repeats: bool = False
