"""Files that are either whole or absent, and that hold no code."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from keras_pg.errors import UsageError
from keras_pg.policy.inference import Arrays

FORMAT_VERSION = 1


class Damaged(UsageError):
    """A file that was cut short or altered."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes beside `path`, and takes its name only once all is on disk."""
    partial = path.with_name(f".{path.suffix[1:]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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
