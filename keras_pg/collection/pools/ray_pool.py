"""Actors on a Ray cluster. Ray places them, carries their messages and restarts them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from keras_pg.collection.actor import SECONDS_TO_CLOSE, Actor, Assignment
from keras_pg.collection.calls import Call, record
from keras_pg.collection.pools.cluster import connect, pack, ray, unpack
from keras_pg.errors import EnvironmentFault, TrainingError

MOST_RESTARTS = 10

logger = logging.getLogger("keras_pg")


class HostedActor:
    def __init__(self, assignment: bytes) -> None:
        self.assignment = assignment
        self.actor: Actor | None = None

    def call(self, method: str, arguments: tuple[Any, ...], history: Any) -> tuple[Any, bool]:
        """Also says whether this is the actor's first call, as it is after a restart."""
        is_new = self.actor is None
        if self.actor is None:
            self.actor = Actor(unpack(self.assignment))
            self.actor.history = unpack(ray.get(history[0]))
        return getattr(self.actor, method)(*arguments), is_new

    def close(self) -> None:
        if self.actor:
            self.actor.close()


class RayPool:
    def __init__(self, assignments: Sequence[Assignment], address: str) -> None:
        connect(address)
        # No core is reserved, so that the actors of a lost node always fit on the others.
        hosted = ray.remote(HostedActor).options(
            num_cpus=0,
            scheduling_strategy="SPREAD",
            max_restarts=MOST_RESTARTS,
            max_task_retries=MOST_RESTARTS,
        )
        self.actors = [hosted.remote(pack(assignment)) for assignment in assignments]
        self.started = False
        self.history: list[Call] = []
        self.stored = ray.put(pack(self.history))  # fetched only by an actor that is new

    def each(self, method: str, *arguments: Any) -> list[Any]:
        try:
            answers = ray.get(
                [a.call.remote(method, arguments, [self.stored]) for a in self.actors]
            )
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, EnvironmentFault):
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            raise TrainingError(
                "An actor on the cluster could not be started or replaced. Check that every node "
                f"has keras-pg and the environment's packages.\n{error}"
            ) from None
        if self.started and (replaced := sum(is_new for _, is_new in answers)):
            logger.warning(
                "%d of %d actors were lost and replaced. Training goes on, with new episodes.",
                replaced,
                len(answers),
            )
        self.started = True
        if method == "call":
            for call in arguments:
                record(self.history, call)
            self.stored = ray.put(pack(self.history))
        return [answer for answer, _ in answers]

    def close(self) -> None:
        with suppress(ray.exceptions.RayError):
            ray.get([actor.close.remote() for actor in self.actors], timeout=SECONDS_TO_CLOSE)
        for actor in self.actors:
            ray.kill(actor)
        self.actors = []
