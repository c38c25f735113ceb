"""Owns everything that changes during training. One iteration is: collect, then learn."""

import importlib
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_pg import backend
from keras_pg.collection.calls import Call, record
from keras_pg.collection.collector import Collector, rollout_length
from keras_pg.collection.episodes import Episode, episode_metrics
from keras_pg.collection.rollout import Collected, Request
from keras_pg.errors import Diverged, TrainingError, UsageError
from keras_pg.learning.agent import Agent
from keras_pg.learning.asynchronous import AsynchronousTeam
from keras_pg.learning.model import PolicyModel
from keras_pg.learning.student import Student
from keras_pg.learning.update import Update
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.runs.folder import Run
from keras_pg.seeding import Stream, generator
from keras_pg.settings.config import Config
from keras_pg.settings.schedule import Dials, Schedule
from keras_pg.training import memory
from keras_pg.training.history import History
from keras_pg.training.plan import Plan, make_plan
from keras_pg.training.search import found_nothing


class Trainer:
    """For your own loop: `while trainer.steps < trainer.config.steps: trainer.iterate()`."""

    def __init__(self, config: Config | Plan) -> None:
        self.plan = plan = config if isinstance(config, Plan) else make_plan(config.given())
        threads, device = backend.start(plan.config.threads), backend.device_of(plan.config.device)
        self.config, self.task = plan.config.model_copy(update={"threads": threads}), plan.task
        self.agent = Agent(plan.blueprint, self.config, device)
        self.student = Student(self.agent)
        if plan.origin:
            self.student.restore(plan.origin.state_for(self.student.state(), self.agent.blueprint))
        self.schedule = Schedule(self.config.steps)
        self.calls: list[Call] = []
        self.history = History()
        self.steps = self.iterations = 0
        self.episodes: list[Episode] = []  # those that ended in the latest iteration
        self.furthest = 0  # the most steps that an unfinished episode has been seen to take
        self.stopping = self.out_of_time = False
        self.at_rest = threading.RLock()  # while it is held, no other thread moves the weights
        self.wait: tuple[float, float] | None = None  # since and until when, for an environment
        self._longest_batch = plan.planned_length
        rows = self.config.num_envs * self.task.agents * rollout_length(self.task, self.config)
        new_collector = partial(Collector, self.task, self.config)
        self.team: AsynchronousTeam | None = None
        if self.config.algorithm.asynchronous:
            self.team = AsynchronousTeam(self.student, rows, new_collector, self.at_rest)
        else:
            self.update, self.collector = Update(self.student, rows), new_collector(self.agent)

    def iterate(self, seconds: float = math.inf) -> dict[str, float]:
        """One collection and one update; gives the metrics by their TensorBoard tags."""
        if self.steps >= self.schedule.total_steps:  # a loop that goes on should go on learning
            self.schedule = self.schedule.extended(self.steps, 2 * self.steps)
        config, schedule = self.config, self.schedule
        self.agent.set_log_std_offset(schedule.log_std_offset(config, self.steps))
        request = Request(self.iterations, schedule.noise_correlation(config, self.steps), seconds)
        dials = schedule.dials(config, self.steps)
        learn = partial(self._learn, dials, self.iterations)
        with self.waiting(seconds, config.backend == "gymnasium"):
            if self.team:
                collected, metrics = self.team.next_update(request, learn)
            else:
                collected = self.collector.collect(request)
        if not self.team:
            with self.at_rest:
                metrics = learn(self.update, collected)
        self.episodes, self.furthest = collected.episodes, max(self.furthest, collected.furthest)
        if "finite" not in metrics:
            return {}
        if not metrics.pop("finite") or not all(map(math.isfinite, metrics.values())):
            raise self._diverged()
        self.steps += collected.steps
        self.iterations += 1
        metrics |= episode_metrics(self.episodes)
        self.history.add(self.steps, metrics)
        return metrics

    def stop(self) -> None:
        """Makes this iteration the last. The run is saved, exported and scored as usual."""
        self.stopping = True

    def call(self, name: str, /, *arguments: Any, **keywords: Any) -> list[Any]:
        """Calls a method of every training copy, wherever it runs, and gives their answers.

        Copies that are made later, as on a resume, get the same calls before their first step.
        """
        return self.repeat([Call(name, arguments, keywords)])

    def repeat(self, calls: Sequence[Call]) -> list[Any]:
        if self.config.backend == "compiled":
            raise UsageError(
                f"{self.task.source.name} trains on its compiled twin, which has no copies to "
                "call. Use --backend gymnasium."
            )
        if self.team:
            self.team.pause()
        collectors = [m.collector for m in self.team.members] if self.team else [self.collector]
        answers = [x for c in collectors for own in c.pool.each("call", *calls) for x in own]
        for call in calls:
            record(self.calls, call)
        return answers

    def save(self, path: str | Path) -> Run:
        """Writes an ordinary run folder, with the current policy exported and scored."""
        # Found late, since saving builds on this module.
        saving = importlib.import_module("keras_pg.training.saving")
        run: Run = saving.save_as_run(self, Path(path))
        return run

    @cached_property
    def model(self) -> PolicyModel:
        """The policy as a keras.Model, on the live weights."""
        return PolicyModel(self.agent)

    def policy(self) -> Policy:
        """A NumPy copy of the current policy."""
        with self.at_rest:
            policy = self.agent.snapshot()
        self._require_finite(policy.weights)
        return policy

    def state(self) -> Arrays:
        """All that training depends on, by name."""
        with self.at_rest:
            arrays = self.student.state()
        self._require_finite(arrays)
        for group, carried in self._carried().items():
            arrays |= {f"{group}/{name}": array.copy() for name, array in carried.items()}
        arrays["counters"] = np.array([self.steps, self.iterations])
        return arrays | {"schedule": np.array(self.schedule, np.float64)}

    def restore(self, state: Arrays) -> None:
        self.student.restore(state)
        for group, carried in self._carried().items():
            own = (name for name in state if name.startswith(f"{group}/"))
            carried.update({name.partition("/")[2]: state[name].copy() for name in own})
        self.steps, self.iterations = state["counters"].tolist()
        self.schedule = Schedule(*state["schedule"].tolist())
        self.schedule = self.schedule.extended(self.steps, self.config.steps)

    @contextmanager
    def waiting(self, seconds: float, may_hang: bool = True) -> Iterator[None]:
        """Marks a time in which the user's code runs, and the weights are whole."""
        now = time.monotonic()
        self.wait = (now, now + seconds) if may_hang else None
        try:
            yield
        finally:
            self.wait = None

    def make_way(self) -> None:
        if not self.team:
            self.collector.make_way()

    def close(self) -> None:
        (self.team or self.collector).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _carried(self) -> dict[str, Arrays]:
        """Of the episodes in progress. Those of a3c's threads are not saved."""
        if self.team:
            return {}
        return {"collector": self.collector.state, "critic_memory": self.update.critic_states}

    def _learn(
        self, dials: Dials, iteration: int, update: Update, collected: Collected
    ) -> dict[str, float]:
        config, length = self.config, len(collected.rollout.valid) * self.task.agents
        if not collected.steps or (config.whole_episodes and collected.furthest):
            return {}  # time ran out, and unfinished episodes have no return
        if length > self._longest_batch:
            if problem := memory.shortage(self.agent.blueprint, config, length):
                raise TrainingError(f"The episodes have grown long. {problem}")
            self._longest_batch = length
        rollout, schedule = collected.rollout, self.schedule
        self.schedule = schedule._replace(searching=False)
        if schedule.may_wait(config) and found_nothing(rollout, self.task.actions.gaussians):
            gave_up = bool(rollout.truncated.any())
            self.schedule = schedule.finding_nothing(config, self.steps, collected.steps, gave_up)
        if self.schedule.searching:
            dials = dials.holding_the_policy()
        metrics = update(rollout, generator(config.seed, Stream.UPDATE, iteration), dials)
        return metrics | {"policy/learning_rate": dials.learning_rate}

    def _require_finite(self, arrays: Arrays) -> None:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()

    def _diverged(self) -> Diverged:
        return Diverged(
            f"The update after step {self.steps:,} gave NaN or infinity, which was not saved. "
            f"Start a new run with a lower --learning-rate than {self.config.learning_rate:g} or "
            f"--critic-learning-rate than {self.config.critic_learning_rate:g}."
        )
