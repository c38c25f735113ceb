"""Actors in spawned processes, one each."""

import atexit
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from keras_pg.collection.actor import SECONDS_TO_CLOSE, Actor, Assignment
from keras_pg.collection.environments.task import Task
from keras_pg.collection.pools.processes import CRASHES, Child
from keras_pg.errors import TrainingError

_actor: Actor | None = None  # in a worker, the one that it hosts
_early: list[Child] = []  # in the trainer's process, workers that no pool has taken yet


@contextmanager
def starting_early(count: int, task: Task) -> Iterator[None]:
    """Lets the workers of the next pool do their imports while this process does its own."""
    _early.extend(Child() for _ in range(count))
    try:
        for worker in _early:
            worker.submit(id, (Actor, task))
        yield
    finally:
        while _early:
            _early.pop().close(kill=True)


def _start(assignment: Assignment) -> None:
    global _actor
    _actor = Actor(assignment)
    atexit.register(_close)
    _actor.open()


def _call(method: str, *arguments: Any) -> Any:
    return getattr(_actor, method)(*arguments)


def _close() -> None:
    if _actor is not None:
        _actor.close()


class WorkerPool:
    def __init__(self, assignments: Sequence[Assignment]) -> None:
        self.workers = [_early.pop() if _early else Child() for _ in assignments]
        self.starting = [
            worker.submit(_start, assignment)
            for worker, assignment in zip(self.workers, assignments, strict=True)
        ]

    def each(self, method: str, *arguments: Any) -> list[Any]:
        try:
            for started in self.starting:
                started.result()
            submit = Child.submit_plain if method == "collect" else Child.submit
            futures = [submit(worker, _call, method, *arguments) for worker in self.workers]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()  # raises without waiting for the other workers
            return [future.result() for future in futures]
        except CRASHES as error:
            raise TrainingError(
                "A worker process died, by a crash in the environment or for lack of memory. "
                f"Run with --workers 0 to see the failure in one process.\n{error}"
            ) from None

    def close(self) -> None:
        closing: dict[int, Future[None]] = {}
        for index, worker in enumerate(self.workers):
            with suppress(*CRASHES):
                closing[index] = worker.submit_plain(_close)
        wait(closing.values(), timeout=SECONDS_TO_CLOSE)
        for index, worker in enumerate(self.workers):
            worker.close(kill=index not in closing or not closing[index].done())
        self.workers = []
