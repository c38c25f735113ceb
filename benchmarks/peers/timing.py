"""The one way in which every contestant is timed. It needs only the standard library."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

SECONDS_A_TURN = 0.5


def workload() -> dict[str, Any]:
    return json.loads(sys.argv[1])


def report(iterate: Callable[[], object], steps_per_iteration: int) -> None:
    """Takes a turn for each line of input. The first iteration counts as start-up."""
    iterate()
    ready_at = time.time()
    iterate()  # may compile too
    print(json.dumps({"ready_at": ready_at}), flush=True)
    for _ in sys.stdin:
        began, count = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS_A_TURN:
            iterate()
            count += 1
        rate = count * steps_per_iteration / (time.perf_counter() - began)
        print(json.dumps({"rate": rate}), flush=True)
