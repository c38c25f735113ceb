"""Reaching a Ray cluster and its nodes, and sending the user's code to it."""

import logging
import os
import socket
import threading
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from keras_pg.collection.pools.processes import dumps
from keras_pg.collection.pools.processes import loads as unpack
from keras_pg.errors import UsageError, command_line

SECONDS_TO_ANSWER, SECONDS_TO_JOIN = 3, 15
NOT_JOINED = "what listens there is not Ray, or this machine is not one of its nodes"

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ModuleNotFoundError:
    raise UsageError('--cluster needs Ray. Install it with: pip install "ray"') from None

__all__ = ["connect", "live_nodes", "on_node", "pack", "ray", "unpack"]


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
        raise _unreachable(address, str(error) or NOT_JOINED) from None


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
        f"No Ray cluster answers at --cluster {address}: {reason.rstrip('.')}. "
        "Give the address that `ray start --head` printed, and run keras-pg on a node of that "
        "cluster. To make this machine one, run: "
        + command_line(
            "ray",
            "start",
            "--address",
            "HOST:PORT" if address == "auto" else address,
            "--num-cpus",
            0,
        )
    )


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def on_node(node_id: str) -> Any:
    """The one scheduling strategy that Ray obeys for an actor that reserves nothing."""
    return ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node_id, soft=False)


def pack(value: Any) -> bytes:
    return dumps(value, for_other_machines=True)
