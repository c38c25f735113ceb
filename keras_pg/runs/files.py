"""Files that are either whole or absent, and that hold no code."""

import errno
import itertools
import json
import logging
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from keras_pg.errors import UsageError
from keras_pg.policy.inference import Arrays
from keras_pg.runs.migrations import FORMAT_VERSION


class Damaged(UsageError):
    """A file that was cut short or altered."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes beside `path`, and takes its name only once all is on disk."""
    partial = path.with_name(f".{path.suffix[1:]}.partial")
    with naming(path, partial):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def naming(path: Path, stand_in: Path | None = None) -> Iterator[None]:
    """Puts `path` into an OSError, since that of a failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.filename is None or (
            error.filename == str(stand_in) and error.errno != errno.EISDIR
        ):
            error.filename = str(path)
        raise


def keep_aside(path: Path, reason: str, *, copy: bool = False) -> None:
    """Saves what is about to be replaced under a name that nothing reads, and says so."""
    stem = path.stem.replace("tfevents", "old")  # TensorBoard loads any name with that word
    names = (path.with_name(f"{stem}.kept-{n}{path.suffix}") for n in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    with naming(kept):
        if copy:
            shutil.copyfile(path, kept)
        else:
            path.rename(kept)
    logging.getLogger("keras_pg").warning(f"{reason} It is kept, as it was, in {kept}.")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_archive(path: Path, arrays: Arrays, facts: dict[str, Any]) -> None:
    encoded = json.dumps({"format_version": FORMAT_VERSION, **facts}).encode()
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, facts=np.array(encoded), **arrays)


def read_archive(path: Path) -> tuple[Arrays, dict[str, Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if entry := archive.testzip():
                raise zipfile.BadZipFile(f"bad checksum in {entry}")
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        facts = json.loads(arrays.pop("facts").item())
        facts["format_version"] = int(facts["format_version"])
    except Exception as error:  # damaged bytes surface as almost any type of error
        raise Damaged(f"{path} is damaged ({error}).") from None
    check_format(facts, path)
    return arrays, facts


def check_format(facts: dict[str, Any], path: Path) -> None:
    if facts["format_version"] > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {facts['format_version']}, which is newer than this "
            f"keras-pg can read ({FORMAT_VERSION}). Upgrade keras-pg."
        )
