"""Reaching a Ray cluster, and sending the user's code to it."""

import logging
import os
import socket
import sys
import sysconfig
import threading
from concurrent.futures import Future
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from keras_pg.collection.pools.processes import dumps
from keras_pg.errors import UsageError

SECONDS_TO_ANSWER, SECONDS_TO_JOIN = 3, 15

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ModuleNotFoundError:
    raise UsageError('--cluster needs Ray. Install it with: pip install "ray"') from None

__all__ = ["connect", "pack", "ray", "unpack"]


def connect(address: str) -> None:
    """Joins a running cluster; it never starts one."""
    if ray.is_initialized():
        return
    if address != "auto":
        _require_answer(address)
    joined: Future[None] = Future()

    def join() -> None:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    # On a thread, because Ray retries for minutes, and takes SIGTERM over on the main one.
    threading.Thread(target=join, daemon=True).start()
    try:
        joined.result(SECONDS_TO_JOIN)
    except Exception as error:
        raise _unreachable(address, str(error) or "what listens there is not Ray") from None


def _require_answer(address: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError("expected HOST:PORT or auto")
        socket.create_connection((parts.hostname, parts.port), SECONDS_TO_ANSWER).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, str(error)) from None


def _unreachable(address: str, reason: str) -> UsageError:
    return UsageError(
        f"No Ray cluster answers at --cluster {address}: {reason}. "
        "Give the address that `ray start --head` printed."
    )


def pack(value: Any) -> bytes:
    """Pickles `value` along with the code of any module of the user's that it refers to."""
    modules = [module for module in list(sys.modules.values()) if _is_the_users(module)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return dumps(value)
    finally:
        for module in modules:
            if module.__name__ in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.unregister_pickle_by_value(module)


def unpack(packed: bytes) -> Any:
    return cloudpickle.loads(packed)


def _is_the_users(module: Any) -> bool:
    """Python files outside any installation, which other nodes cannot be expected to have."""
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    if not file or not file.endswith(".py") or module.__name__ not in sys.modules:
        return False
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    standard = Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return not (installed or standard or module.__name__.partition(".")[0] == "keras_pg")
