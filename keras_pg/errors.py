"""Failures that are reported by their message alone, with no traceback."""

import difflib
import errno
import re
import shlex
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

REMEDIES: dict[int | None, str] = {
    errno.EISDIR: "Move that folder away",
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "Move the file that is in the way"),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Get permission to use it"),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room there"),
}


class UsageError(ValueError):
    """A wrong command, setting, file or environment, found before training. Exit status 2."""


class TrainingError(RuntimeError):
    """A failure during training. Exit status 1."""


class EnvironmentFault(TrainingError):
    """The environment returned something that breaks Gymnasium's contract."""


class Diverged(TrainingError):
    """An update gave NaN or infinity, so the state in memory must not be saved."""


@contextmanager
def writing_to(path: Path, flag: str = "--run-dir") -> Iterator[None]:
    """Reports a place that cannot be written as a mistake in `flag`."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # not the system's: a lock's timeout, for one
            raise
        named = Path(str(error.filename))
        remedy = REMEDIES.get(error.errno, "Make room there")
        raise UsageError(
            f"Cannot write to {named if named.is_relative_to(path) else path}: {error.strerror}. "
            f"{remedy}, or choose another {flag}."
        ) from None


@contextmanager
def reporting_files() -> Iterator[None]:
    """The last net for a file that cannot be used. An environment's error keeps its traceback."""
    try:
        yield
    except OSError as error:
        modules = (
            f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__)
        )
        if not error.filename or any(name.startswith("keras_pg.collection") for name in modules):
            raise
        remedy = REMEDIES.get(error.errno, "Check the path and its disk")
        raise TrainingError(
            f"Cannot use {error.filename2 or error.filename}: {error.strerror}. "
            f"{remedy}, and try again."
        ) from None


def command_line(*words: object) -> str:
    """The words as they must be typed into this platform's shell."""
    if sys.platform != "win32":
        return shlex.join(map(str, words))
    return " ".join(_quoted_for_windows(str(word)) for word in words)


def _quoted_for_windows(word: str) -> str:
    """`subprocess.list2cmdline` leaves &, ( and ; bare, and the shells act on those."""
    if re.fullmatch(r"[\w.:/\\+=-]+", word):
        return word
    escaped = re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + (found[2] and '\\"'), word)
    return f'"{escaped}"'


def did_you_mean(word: str, known: Iterable[str], count: int = 1) -> str:
    """A sentence that offers the nearest known words, or nothing if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=count)
    return f" Did you mean {' or '.join(spellings[name] for name in nearest)}?" if nearest else ""
