"""Ctrl-C and SIGTERM, held back until the iteration is finished and saved."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

SECONDS_OF_PATIENCE = 10  # with an environment, once a run has been asked to stop


class Interrupted(KeyboardInterrupt):
    """Raised after the work is saved. The message says how to go on."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


class Abandoned(BaseException):
    """Ends a wait for an environment. It is no `Exception`, which the environment might catch."""


@contextmanager
def handling(handler: Callable[[int, Any], Any]) -> Iterator[None]:
    # Python lets only the main thread handle signals.
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier or signal.SIG_DFL)


def raise_in_main(reason: BaseException) -> None:
    if threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt


class Patience:
    """A signal handler that notes the first signal, and obeys a second Ctrl-C at once."""

    def __init__(
        self, leave: Callable[[BaseException], None] = raise_in_main, *, quiet: bool = False
    ) -> None:
        self.received: list[int] = []
        self.leave, self.quiet, self.first_at = leave, quiet, math.inf
        self._still_waiting: Callable[[], bool] | None = None

    def __call__(self, number: int, frame: Any) -> None:
        still_waiting, self._still_waiting = self._still_waiting, None
        if still_waiting:
            if still_waiting():
                raise Abandoned
            return
        self.received.append(number)
        self.first_at = min(self.first_at, time.monotonic())
        if self.received.count(signal.SIGINT) > 1:
            self.leave(Interrupted(number, "Interrupted."))
        if len(self.received) == 1 and not self.quiet:
            with suppress(OSError):  # not `print`, which the signal may have interrupted
                os.write(2, b"\nStopping once the work is saved. Ctrl-C again leaves at once.\n")

    def abandon(self, still_waiting: Callable[[], bool]) -> None:
        """From another thread: raises `Abandoned` in the main one, if this handles its signals."""
        handler: object = signal.getsignal(signal.SIGTERM)
        if id(handler) == id(self) and hasattr(signal, "pthread_kill"):
            self._still_waiting = still_waiting
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
