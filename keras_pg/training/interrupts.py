"""Ctrl-C and SIGTERM, held back until the iteration is finished and saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Interrupted(KeyboardInterrupt):
    """Raised after the work is saved. The message says how to go on."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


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


def raise_interrupt() -> None:
    raise KeyboardInterrupt


class Patience:
    """A signal handler that notes the first signal, and obeys a second Ctrl-C at once."""

    def __init__(self, leave: Callable[[], None] = raise_interrupt) -> None:
        self.received: list[int] = []
        self.leave = leave

    def __call__(self, number: int, frame: Any) -> None:
        self.received.append(number)
        if self.received.count(signal.SIGINT) > 1:
            self.leave()
