"""Failures that are reported by their message alone, with no traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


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
        raise UsageError(
            f"Cannot write to {path}: {error.strerror}. Make room there, or choose another {flag}."
        ) from None


def did_you_mean(word: str, known: Iterable[str], count: int = 1) -> str:
    """A sentence that offers the nearest known words, or nothing if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=count)
    return f" Did you mean {' or '.join(spellings[name] for name in nearest)}?" if nearest else ""
