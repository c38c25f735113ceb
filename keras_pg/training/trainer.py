"""Owns everything that changes during training. One iteration is: collect, then learn."""

import math
import threading
from typing import Self

import numpy as np

from keras_pg.algorithms import ALGORITHMS
from keras_pg.backend import use_cpu
from keras_pg.collection.collector import ActorCollector
from keras_pg.collection.environments.copies import Episode
from keras_pg.collection.rollout import Collected, Collector, Request
from keras_pg.collection.twins.simulation import CompiledCollector
from keras_pg.errors import Diverged
from keras_pg.learning.agent import Agent
from keras_pg.learning.asynchronous import AsynchronousTeam
from keras_pg.learning.targets import flat
from keras_pg.learning.update import Update
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.seeding import Stream, generator
from keras_pg.settings.config import Config
from keras_pg.settings.schedule import Rates, Schedule
from keras_pg.training.plan import Plan, make_plan


class Trainer:
    """For your own loop: `while trainer.steps < trainer.config.steps: trainer.iterate()`."""

    def __init__(self, config: Config | Plan) -> None:
        plan = config if isinstance(config, Plan) else make_plan(config.given())
        self.config, self.task = plan.config, plan.task
        use_cpu(self.config.threads or 1)
        self.agent = Agent(self.task, self.config)
        self.update = Update(self.agent, self.config)
        self.schedule = Schedule(self.config.steps)
        self.steps = self.iterations = 0
        self.episodes: list[Episode] = []  # those that ended in the latest iteration
        self.at_rest = threading.RLock()  # while held, a3c's threads leave the weights alone
        self.collector: Collector | AsynchronousTeam
        if ALGORITHMS[self.config.algo].asynchronous:
            self.collector = AsynchronousTeam(self.update, self._new_collector, self.at_rest)
        else:
            self.collector = self._new_collector(self.agent, 0)

    def iterate(self, seconds: float = math.inf) -> dict[str, float]:
        """One collection and one update; gives the metrics by their TensorBoard tags."""
        if self.steps >= self.schedule.total_steps:  # a loop that goes on should go on learning
            self.schedule = self.schedule.extended(self.steps, 2 * self.steps)
        config, schedule = self.config, self.schedule
        self.agent.set_log_std_offset(schedule.log_std_offset(config, self.steps))
        request = Request(self.iterations, schedule.noise_correlation(config, self.steps), seconds)
        rates = schedule.rates(config, self.steps)
        if isinstance(self.collector, AsynchronousTeam):
            collected, metrics = self.collector.next_update(request, rates)
        else:
            collected = self.collector.collect(request)
            metrics = self._learn(collected, rates)
        if not metrics.pop("finite", True) or not all(map(math.isfinite, metrics.values())):
            raise self._diverged()
        self.steps += collected.steps
        self.iterations += 1
        self.episodes = collected.episodes
        metrics["policy/learning_rate"] = rates.policy
        return metrics | episode_metrics(self.episodes)

    def policy(self) -> Policy:
        """A NumPy copy of the current policy."""
        with self.at_rest:
            policy = self.agent.snapshot()
        self._require_finite(policy.weights)
        return policy

    def state(self) -> Arrays:
        """All that training depends on, by name."""
        with self.at_rest:
            variables = self.agent.variables | self.update.variables
            arrays = {name: variable.numpy() for name, variable in variables.items()}
        self._require_finite(arrays)
        arrays |= {f"collector/{name}": array for name, array in self.collector.state.items()}
        arrays["counters"] = np.array([self.steps, self.iterations])
        return arrays | {"schedule": np.array(self.schedule, np.float64)}

    def restore(self, state: Arrays) -> None:
        for name, variable in (self.agent.variables | self.update.variables).items():
            variable.assign(state[name])
        self.collector.state = {name: state[f"collector/{name}"] for name in self.collector.state}
        self.steps, self.iterations = state["counters"].tolist()
        self.schedule = Schedule(*state["schedule"].tolist())
        self.schedule = self.schedule.extended(self.steps, self.config.steps)

    def close(self) -> None:
        self.collector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _learn(self, collected: Collected, rates: Rates) -> dict[str, float]:
        rollout = collected.rollout
        if self.config.whole_episodes and len(collected.episodes) < self.config.num_envs:
            return {}  # time ran out, and unfinished episodes have no return
        if self.iterations == 0:  # warms the normaliser up
            self.agent.policy.observe(flat(rollout.observations), flat(rollout.valid))
        return self.update(
            rollout, generator(self.config.seed, Stream.UPDATE, self.iterations), rates
        )

    def _require_finite(self, arrays: Arrays) -> None:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged()

    def _diverged(self) -> Diverged:
        return Diverged(
            f"The update after step {self.steps:,} gave NaN or infinity, which was not saved. "
            f"Start a new run with a lower --learning-rate than {self.config.learning_rate:g} or "
            f"--critic-learning-rate than {self.config.critic_learning_rate:g}."
        )

    def _new_collector(self, agent: Agent, index: int) -> Collector:
        if self.config.backend == "compiled":
            return CompiledCollector(self.task, self.config, agent.policy, index)
        return ActorCollector(
            self.task, self.config, lambda: agent.snapshot(with_value=False).weights, index
        )


def episode_metrics(episodes: list[Episode], prefix: str = "episode") -> dict[str, float]:
    columns: dict[str, list[float]] = {
        "return": [episode.total_reward for episode in episodes],
        "length": [episode.length for episode in episodes],
        "success_rate": [episode.success for episode in episodes if episode.success is not None],
    }
    return {
        f"{prefix}/{name}": sum(values) / len(values) for name, values in columns.items() if values
    }
