"""Starts Ray nodes on loopback, for the cluster tests and the scaling benchmark."""

import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

RAY = str(Path(sys.executable).with_name("ray"))
ADDRESS = "127.0.0.1:6390"
NODE = ["--node-ip-address=127.0.0.1", "--num-cpus=1", "--object-store-memory=100000000"]


class Cluster:
    address = ADDRESS

    def __init__(self):
        self.nodes = []

    def add_node(self, hidden=None):
        """With `hidden`, the node sees an empty folder in place of that one."""
        head = ["--head", "--port=6390", "--include-dashboard=false", "--disable-usage-stats"]
        ports = 20_000 + 1000 * len(self.nodes)
        command = [
            RAY,
            "start",
            "--block",
            *NODE,
            *([f"--address={ADDRESS}"] if self.nodes else head),
        ]
        command += [f"--min-worker-port={ports}", f"--max-worker-port={ports + 999}"]
        if hidden:
            mount = 'mount -t tmpfs none "$0" && exec "$@"'
            command = ["unshare", "--mount", "sh", "-c", mount, str(hidden), *command]
        node = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd="/")
        self.nodes.append(node)
        lines = []
        for line in node.stdout:
            lines.append(line)
            if b"--block" in line:
                return node
        raise RuntimeError(b"".join(lines).decode())

    @staticmethod
    def kill(node):
        with suppress(psutil.NoSuchProcess):
            for process in [node, *node.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        node.wait()


@contextmanager
def local_cluster():
    if [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"]:
        raise RuntimeError("Ray contacts other hosts. Run this through tests/cluster/isolated.")
    subprocess.run([RAY, "get-auth-token", "--generate"], check=True, capture_output=True)
    cluster = Cluster()
    try:
        cluster.add_node()
        cluster.add_node()
        yield cluster
    finally:
        for node in reversed(cluster.nodes):
            cluster.kill(node)
