"""A3C: threads that take gradients on stale copies of the weights and apply them as they come."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from keras_pg.backend import tf
from keras_pg.collection.actor import SECONDS_TO_CLOSE
from keras_pg.collection.collector import Collector
from keras_pg.collection.rollout import Collected, Request
from keras_pg.learning.agent import Agent
from keras_pg.learning.student import Student
from keras_pg.learning.update import Update

Result = tuple[Collected, dict[str, float]]
Learn = Callable[[Update, Collected], dict[str, float]]


class Member(NamedTuple):
    """One thread's environments, and its update on a private copy of the networks."""

    collector: Collector
    update: Update
    catch_up: Callable[[], Any]


class AsynchronousTeam:
    """Each call hands idle threads new work, then reports the update that finished first."""

    def __init__(
        self,
        student: Student,
        rows: int,
        new_collector: Callable[[Agent, int], Collector],
        lock: AbstractContextManager[object],
    ) -> None:
        self.lock, self.updates_applied, shared = lock, 0, student.agent
        self.members: list[Member] = []
        for index in range(shared.settings.async_threads):
            own = Agent(shared.blueprint, shared.settings, shared.device)
            update = Update(student, rows, own)
            self.members.append(Member(new_collector(own, index), update, _copier(shared, own)))
        self.idle = deque(self.members)
        self.working: dict[Future[Result], Member] = {}

    def next_update(self, request: Request, learn: Learn) -> Result:
        while self.idle:
            future: Future[Result] = Future()
            self.working[future] = member = self.idle.popleft()
            # Not an executor's thread, which Python would wait for even if its simulator hangs.
            threading.Thread(
                target=self._work, args=(member, request, learn, future), daemon=True
            ).start()
        done = wait(self.working, return_when=FIRST_COMPLETED).done
        future = next(future for future in self.working if future in done)
        self.idle.append(self.working.pop(future))
        return future.result()

    def pause(self, seconds: float | None = None) -> None:
        wait(self.working, seconds)

    def close(self) -> None:
        self.pause(SECONDS_TO_CLOSE)
        for member in self.members:
            member.collector.close()

    def _work(self, member: Member, request: Request, learn: Learn, future: Future[Result]) -> None:
        try:
            with self.lock:
                member.catch_up()
                copied_at = self.updates_applied
            collected = member.collector.collect(request)
            with self.lock:
                metrics = learn(member.update, collected)
                metrics["policy/staleness"] = float(self.updates_applied - copied_at)
                self.updates_applied += 1
            future.set_result((collected, metrics))
        except BaseException as error:
            future.set_exception(error)


def _copier(shared: Agent, own: Agent) -> Callable[[], Any]:
    def copy() -> None:
        own.assign({name: variable.value for name, variable in shared.variables.items()})

    return tf.function(copy, autograph=False)
