"""Keeps what XLA has compiled, from one command to the next.

XLA fails on a damaged file, so it never sees the cache itself. It works in a folder of this
process's own, which is filled from archives with checksums. It checks for itself that an entry
belongs to the graph at hand.
"""

import hashlib
import os
import platform
import shutil
import tempfile
import threading
import time
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs

MOST_BYTES, ROOM_TO_WORK = 200_000_000, 30_000_000
A_DAY = 86_400

_desk: Path | None = None
_one_at_a_time = threading.Lock()


def xla_flags() -> str:
    """Turns the cache on, if there is room for it: XLA would also fail on a full disk."""
    global _desk
    with suppress(OSError):
        home = platformdirs.user_cache_path("keras-pg", ensure_exists=True)
        with tempfile.TemporaryFile(dir=home) as trial:
            trial.write(bytes(ROOM_TO_WORK))
        if "'" not in str(home):
            _desk = home / f"desk-{uuid.uuid4().hex}"
            return f"--tf_xla_persistent_cache_directory='{_desk}'"
    return ""


@contextmanager
def compiling(key: str | None) -> Iterator[None]:
    """Around a first call. `key` says what is compiled, and how; with None, nothing is kept."""
    if _desk is None:
        yield
        return
    machine = platform.node(), platform.machine(), np.show_config("dicts")["SIMD Extensions"]
    archive = _desk.with_name(hashlib.sha256(repr((key, machine)).encode()).hexdigest() + ".zip")
    with _one_at_a_time:
        try:
            known = _unpack(archive, _desk)
            yield
            if key and set(_desk.glob("*.pb")) - known:
                with suppress(OSError):
                    _pack(_desk, archive)
        finally:
            shutil.rmtree(_desk, ignore_errors=True)


def _unpack(archive: Path, desk: Path) -> set[Path]:
    try:
        with zipfile.ZipFile(archive) as entries:
            entries.extractall(desk)
        archive.touch()
    except Exception:  # it is missing, or damaged bytes surface as almost any type of error
        shutil.rmtree(desk, ignore_errors=True)
    return set(desk.glob("*.pb"))


def _pack(desk: Path, archive: Path) -> None:
    with zipfile.ZipFile(desk / "new", "w") as entries:
        for file in desk.glob("*.pb"):
            entries.write(file, file.name)
    os.replace(desk / "new", archive)
    for left in archive.parent.glob("desk-*"):  # by a process that was killed
        if left.stat().st_mtime < time.time() - A_DAY:
            shutil.rmtree(left)
    size = 0
    for kept in sorted(archive.parent.glob("*.zip"), key=os.path.getmtime, reverse=True):
        if (size := size + kept.stat().st_size) > MOST_BYTES:
            kept.unlink()
