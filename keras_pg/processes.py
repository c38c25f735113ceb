"""Child processes that leave signals to their parent and never outlive it."""

import atexit
import os
import signal
import threading
import time

import loky
import psutil

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky would replace a process that grows, and with it the environments that it holds.
NO_RECYCLING = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


def spawn(count: int) -> loky.ProcessPoolExecutor:
    """loky sends lambdas, and classes from notebooks, and needs no `__main__` guard."""
    return loky.ProcessPoolExecutor(
        count, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD | NO_RECYCLING
    )


def _follow(parent_id: int) -> None:
    # Ctrl-C reaches the whole group, and the parent needs us to finish its iteration.
    # A handler, unlike SIG_IGN, is not inherited by simulators that we start.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_exit_with, args=(parent_id,), daemon=True).start()


def _exit_with(parent_id: int) -> None:
    while os.getppid() == parent_id and psutil.pid_exists(parent_id):
        time.sleep(0.2)
    threading.Timer(2, os._exit, [1]).start()  # in case closing an environment hangs
    atexit._run_exitfuncs()
    os._exit(1)
