"""Child processes that leave signals to their parent and never outlive it."""

import atexit
import io
import marshal
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from types import CodeType
from typing import Any

import cloudpickle
import loky
import psutil
from loky.process_executor import ShutdownExecutorError

from keras_pg.seeding import one_world
from keras_pg.settings.user_code import reproducible_by_import, user_modules

CRASHES = (loky.BrokenProcessPool, ShutdownExecutorError)
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# loky would replace a process that grows, and with it the environments that it holds.
NO_RECYCLING = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


class Child:
    """loky sends it lambdas, and classes from notebooks, and needs no `__main__` guard.

    If it dies, its futures raise one of `CRASHES`.
    """

    def __init__(self) -> None:
        self._executor = loky.ProcessPoolExecutor(
            1, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD | NO_RECYCLING
        )
        self._id = self._executor.submit(os.getpid)
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self.submit_plain(_unpack_and_call, dumps((function, arguments)))

    def submit_plain(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Quicker, for what holds no code of the user's."""
        future: Future[Any] = self._executor.submit(_call, function, arguments)
        return future

    def terminate(self) -> None:
        with suppress(ProcessLookupError, *CRASHES):
            os.kill(self._id.result(), signal.SIGTERM)

    def close(self, *, kill: bool) -> None:
        self._executor.shutdown(kill_workers=kill)

    def _watch(self) -> None:
        """loky misses a death while a simulator that the child started still holds its pipes."""
        with suppress(psutil.Error, *CRASHES):
            process, seen_dead = psutil.Process(self._id.result()), 0
            while seen_dead < 3:
                time.sleep(0.5)
                seen_dead += process.status() == psutil.STATUS_ZOMBIE
            self._executor.shutdown(wait=False, kill_workers=True)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def dumps(value: object, *, for_other_machines: bool = False) -> bytes:
    """For other processes only: nothing that is pickled is ever written to a run.

    A module of the user's goes along as it is in memory, unless an import gives the same.
    """
    carried = [
        module
        for name, module in user_modules().items()
        if (for_other_machines or not reproducible_by_import(module))
        and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in carried:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _pickled(value)
    except Exception:  # a module may hold a lock or a connection, which an import makes anew
        if for_other_machines:
            raise
    finally:
        for module in carried:
            cloudpickle.unregister_pickle_by_value(module)
    return _pickled(value)


def loads(pickled: bytes) -> Any:
    with one_world():  # for the modules that this imports
        return cloudpickle.loads(pickled)


def _pickled(value: object) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def can_start_processes() -> bool:
    """The workers of a `multiprocessing.Pool` cannot."""
    return not multiprocessing.current_process().daemon


def can_travel(value: object) -> bool:
    """An exception is also rebuilt, which fails if its class takes arguments of its own."""
    try:
        pickled = _pickled(value)
        if isinstance(value, Exception):
            cloudpickle.loads(pickled)
    except Exception:  # objects refuse pickling with all kinds of errors
        return False
    return True


def _unpack_and_call(job: bytes) -> Any:
    function, arguments = loads(job)
    return function(*arguments)


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        if can_travel(error):
            raise
        raise RuntimeError(traceback.format_exc()) from None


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
