"""Runs jobs side by side, in processes here or as tasks on a Ray cluster."""

import os
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol, TypeVar

import loky

from keras_pg.collection.pools.processes import CRASHES, Child
from keras_pg.errors import UsageError, command_line, writing_to
from keras_pg.training.interrupts import Interrupted, Patience, handling

Key = TypeVar("Key")
Job = Callable[[], Any]

JOBS_PER_PROCESS = 10  # reuse saves importing TensorFlow, but XLA never frees what it compiled


class Runner(Protocol):
    slots: int

    def submit(self, job: Job) -> Future[Any]: ...

    def interrupt(self) -> None:
        """Asks the running jobs to save and stop. It is called until they have."""

    def close(self) -> None: ...


class Slot:
    """A process for one job at a time. A crash in it takes no other job down."""

    def __init__(self, job: Job) -> None:
        self.child, self.jobs = Child(), 1
        self.latest = self.child.submit(job)

    def submit(self, job: Job) -> None:
        if self.jobs >= JOBS_PER_PROCESS or isinstance(self.latest.exception(), CRASHES):
            self.child.close(kill=True)
            self.child, self.jobs = Child(), 0
        self.latest, self.jobs = self.child.submit(job), self.jobs + 1


class LocalRunner:
    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.started: list[Slot] = []

    def submit(self, job: Job) -> Future[Any]:
        if slot := next((slot for slot in self.started if slot.latest.done()), None):
            slot.submit(job)
        else:
            self.started.append(slot := Slot(job))
        return slot.latest

    def interrupt(self) -> None:
        for slot in self.started:
            slot.child.terminate()

    def close(self) -> None:
        for slot in self.started:
            slot.child.close(kill=True)


class RayRunner:
    def __init__(self, address: str, slots: int | None, folder: Path) -> None:
        from keras_pg.collection.pools import cluster

        cluster.connect(address)
        self.cluster, self.ray = cluster, cluster.ray
        self._require_shared(folder)
        self.slots = slots or max(int(self.ray.cluster_resources().get("CPU", 1)), 1)
        # A task whose node is lost is run again, and resumes from its checkpoint.
        self.task = self.ray.remote(num_cpus=1, max_calls=JOBS_PER_PROCESS)(_run_packed)
        self.references: list[Any] = []

    def submit(self, job: Job) -> Future[Any]:
        self.references.append(self.task.remote(self.cluster.pack(job)))
        future: Future[Any] = self.references[-1].future()
        return future

    def interrupt(self) -> None:
        # Each cancel reaches its job as a Ctrl-C, and a second one would make it leave unsaved.
        while self.references:
            self.ray.cancel(self.references.pop())

    def close(self) -> None:
        self.interrupt()

    def _require_shared(self, folder: Path) -> None:
        marker = folder / f".shared-{uuid.uuid4().hex}"
        with writing_to(folder):
            marker.touch()
        look = self.ray.remote(num_cpus=0)(lambda path: os.path.exists(path))
        try:
            for node in self.cluster.live_nodes():
                there = self.cluster.on_node(node["NodeID"])
                if not self.ray.get(look.options(scheduling_strategy=there).remote(str(marker))):
                    raise UsageError(
                        f"The node at {node['NodeManagerAddress']} cannot see {folder}. Put "
                        "--run-dir on storage that every node mounts at the same path."
                    )
        finally:
            marker.unlink()


def _run_packed(job: bytes) -> Any:
    from keras_pg.collection.pools.cluster import unpack

    return unpack(job)()


def open_runner(
    folder: Path, slots: int | None, cluster: str | None, most: int = sys.maxsize
) -> closing[Runner]:
    """`most` is how many jobs fit into this machine's memory, which a cluster does not use."""
    if slots is not None and slots < 1:
        raise UsageError(f"--jobs cannot be {slots}: expected 1 or more.")
    if cluster:
        return closing(RayRunner(cluster, slots, folder))
    most = max(most, 1)  # whether one run fits is its plan's to say
    if slots and slots > most:
        raise UsageError(
            f"--jobs {slots} needs more memory than is available, which holds {most} of these "
            f"runs. Use --jobs {most}, or make each run smaller with a lower --num-envs."
        )
    return closing(LocalRunner(slots or min(loky.cpu_count(), most)))


def how_to_go_on(folder: Path) -> str:
    return f"Run the same command, with {command_line('--run-dir', folder)}, to go on."


def run_jobs(runner: Runner, jobs: Mapping[Key, Job], folder: Path) -> Iterator[tuple[Key, Any]]:
    """Yields each job's result, or the exception that ended it, as it finishes."""
    waiting, signals = deque(jobs.items()), Patience()
    running: dict[Future[Any], Key] = {}
    with handling(signals):
        while running or (waiting and not signals.received):
            while waiting and len(running) < runner.slots and not signals.received:
                key, job = waiting.popleft()
                running[runner.submit(job)] = key
            done = wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
            if signals.received:
                runner.interrupt()
            for future in done:
                key = running.pop(future)
                if not signals.received:
                    yield key, future.exception() or future.result()
    if signals.received:
        raise Interrupted(signals.received[0], f"Interrupted. {how_to_go_on(folder)}")
