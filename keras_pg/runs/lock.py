"""Locks that a killed process does not leave held, on any file system."""

import errno
import logging
from contextlib import suppress
from pathlib import Path

import filelock

from keras_pg.errors import UsageError, writing_to

LOCK = ".lock"  # the name of every file that locking makes starts with this
LEASE_SECONDS = 20.0
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def lock(folder: Path) -> filelock.BaseFileLock:
    """Makes the caller the folder's only writer."""
    try:
        return acquire(folder / LOCK, seconds=0)
    except filelock.Timeout as refusal:
        raise UsageError(
            f"Another trainer is writing to {folder}: it holds {refusal.lock_file}. "
            "Wait for it, or choose another --run-dir."
        ) from None


def acquire(file: Path, seconds: float) -> filelock.BaseFileLock:
    """The system's lock, which ends with its process, or a lease where there is none."""
    with writing_to(file):
        if filelock.FileLock is not filelock.SoftFileLock:
            held = filelock.FileLock(file, thread_local=False, fallback_to_soft=False)
            try:
                held.acquire(seconds)
                return held
            except OSError as error:
                if error.errno not in NO_FLOCK:
                    raise
        return _lease(file.with_name(f"{file.name}.lease"), seconds)


def _lease(file: Path, seconds: float) -> filelock.BaseFileLock:
    """Its holder renews it, so one that is seen to stand still for its whole term is free."""
    log = logging.getLogger("keras_pg")
    lease = filelock.SoftFileLease(
        file,
        lease_duration=LEASE_SECONDS,
        on_compromise=lambda _: log.warning(
            f"The lock {file} was lost. Make sure that no other trainer writes to its folder."
        ),
        thread_local=False,
    )
    with suppress(filelock.Timeout):
        lease.acquire(LEASE_SECONDS / 20)
        return lease
    patience = seconds + 1.5 * LEASE_SECONDS
    log.warning(f"Waiting up to {patience:.0f} s to see whether the holder of {file} is alive.")
    lease.acquire(patience)
    return lease
