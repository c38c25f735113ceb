"""Keeps the policy's products on the thread that steps the environments.

BLAS would share a large one among threads that wait for each other by spinning. Between two steps
that gains nothing, and on a busy machine it costs many times the product itself.
"""

import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from keras_pg.policy.inference import Policy

LARGEST_UNSHARED = 2**18  # multiplications, in OpenBLAS


def acting_alone(policy: Policy, rows: int) -> Callable[..., Any]:
    """The network's `act`. The environments, and the rest of the host, keep their threads."""
    act, blueprint = policy.network_for(rows).act, policy.blueprint
    largest = rows * max(math.prod(layer.kernel) for layer in blueprint.layers("policy"))
    is_small = largest <= LARGEST_UNSHARED and not blueprint.shares_encoder
    # The count is the whole process's, so two threads would undo each other's setting.
    if is_small or threading.current_thread() is not threading.main_thread():
        return act
    counts = {pool: pool.num_threads for pool in _blas_pools() if pool.num_threads > 1}

    def alone(*arguments: Any) -> Any:
        for pool in counts:  # threadpoolctl's own `limit` takes several times as long
            pool.set_num_threads(1)
        try:
            return act(*arguments)
        finally:
            for pool, count in counts.items():
                pool.set_num_threads(count)

    return alone


@cache
def _blas_pools() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
