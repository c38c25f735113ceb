"""Actors on a Ray cluster. Ray restarts one that crashes, and the pool moves a lost node's."""

import logging
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from keras_pg.collection.actor import SECONDS_TO_CLOSE, Actor, Assignment
from keras_pg.collection.calls import Call, record
from keras_pg.collection.pools.cluster import connect, live_nodes, on_node, pack, ray, unpack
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


def emptiest(cores: Mapping[str, float], taken: Iterable[str]) -> str:
    """The node with the fewest actors per core. `taken` has the node of each actor so far."""
    offered = {node: size for node, size in cores.items() if size} or dict.fromkeys(cores, 1)
    hosted = Counter(taken)
    # Ties fall by chance, so that runs which share a cluster do not all take the same nodes.
    shuffled = random.SystemRandom().sample(list(offered), len(offered))
    return min(shuffled, key=lambda node: hosted[node] / offered[node])


class RayPool:
    def __init__(self, assignments: Sequence[Assignment], address: str) -> None:
        connect(address)
        self.hosted = ray.remote(HostedActor)
        self.assignments = [pack(assignment) for assignment in assignments]
        self.actors: dict[int, Any] = {}
        self.nodes: dict[int, str] = {}
        self._place_homeless()
        self.started = False
        self.history: list[Call] = []
        self.stored = ray.put(pack(self.history))  # fetched only by an actor that is new

    def each(self, method: str, *arguments: Any) -> list[Any]:
        try:
            answers = self._ask(method, arguments, [self.stored])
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
        actors = self.actors.values()
        with suppress(ray.exceptions.RayError):
            ray.get([actor.close.remote() for actor in actors], timeout=SECONDS_TO_CLOSE)
        for actor in actors:
            ray.kill(actor)
        self.actors = {}

    def _ask(self, *question: Any) -> list[tuple[Any, bool]]:
        replies: dict[int, Any] = {}
        unasked = list(self.actors)
        while True:
            replies |= {index: self.actors[index].call.remote(*question) for index in unasked}
            try:
                return list(ray.get(list(replies.values())))
            except ray.exceptions.RayError:
                if not (unasked := self._place_homeless()):
                    raise

    def _place_homeless(self) -> list[int]:
        """Starts the actors that are on no live node, and says which they were."""
        cores = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in live_nodes()}
        homeless = [i for i in range(len(self.assignments)) if self.nodes.get(i) not in cores]
        for index in homeless:
            self.nodes[index] = emptiest(cores, self.nodes.values())
            self.actors[index] = self.hosted.options(
                num_cpus=0,  # so that the actors of a lost node always fit on the others
                scheduling_strategy=on_node(self.nodes[index]),
                max_restarts=MOST_RESTARTS,
                max_task_retries=MOST_RESTARTS,
            ).remote(self.assignments[index])
        return homeless
