"""Two Ray nodes on loopback, for the cluster tests and the scaling benchmark."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil


@contextmanager
def local_cluster():
    if [name for name, card in psutil.net_if_stats().items() if card.isup] != ["lo"]:
        raise RuntimeError("Ray contacts other hosts. Run this through tests/cluster/isolated.")
    import ray
    from ray.cluster_utils import Cluster

    make_token = [Path(sys.executable).with_name("ray"), "get-auth-token", "--generate"]
    subprocess.run(make_token, check=True, capture_output=True)
    cluster = Cluster()
    try:
        cluster.add_node(include_dashboard=False)
        cluster.add_node()
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
