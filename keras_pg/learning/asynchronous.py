"""A3C: threads that take gradients on stale copies of the weights and apply them as they come."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack

import numpy as np

from keras_pg.backend import Tensor, compiled, tf
from keras_pg.collection.rollout import Collected, Collector, Request, Rollout
from keras_pg.learning.agent import Agent
from keras_pg.learning.losses import Batch, Learner
from keras_pg.learning.targets import flat
from keras_pg.learning.update import Update
from keras_pg.policy.inference import Arrays
from keras_pg.settings.schedule import Rates

Result = tuple[Collected, dict[str, float]]


class Member:
    """One thread's environments and its private copy of the networks."""

    def __init__(
        self, shared: Agent, update: Update, connect: Callable[[Agent], Collector]
    ) -> None:
        self.shared, self.agent = shared, Agent(shared.task, update.config)
        self.learner, self.collector = Learner(self.agent, update.config), connect(self.agent)
        self.copy_weights = tf.function(self._copy_weights, autograph=False)
        self.gradients = compiled(self._gradients)

    def _copy_weights(self) -> None:
        for name, variable in self.agent.variables.items():
            variable.assign(self.shared.variables[name])

    def _gradients(self, rollout: Rollout) -> tuple[Batch, list[list[Tensor]], dict[str, Tensor]]:
        agent, learner = self.agent, self.learner
        batch, fit = learner.prepare(rollout, None)
        learner.rescale_critics(batch)
        policy_loss, policy = learner.gradients(
            learner.policy_loss, agent.policy.trainable_weights, batch
        )
        value_loss, critic = learner.gradients(learner.critic_loss, agent.critic_variables, batch)
        metrics = {
            "loss/policy": policy_loss,
            "loss/value": value_loss,
            "critic/explained_variance": fit,
        }
        return batch, [policy, critic], metrics | learner.spread(batch.features, batch.valid)


class AsynchronousTeam(ExitStack):
    """Each call hands idle threads new work, then reports the update that finished first."""

    def __init__(
        self,
        update: Update,
        new_collector: Callable[[Agent, int], Collector],
        lock: AbstractContextManager[object],
    ) -> None:
        super().__init__()
        self.update, self.lock, self.updates_applied = update, lock, 0
        self.state: Arrays = {}  # the threads' episodes in progress are not saved
        self.idle: deque[Member] = deque()
        for index in range(update.config.async_threads):
            member = Member(update.agent, update, lambda agent: new_collector(agent, index))  # noqa: B023
            self.callback(member.collector.close)
            self.idle.append(member)
        self.threads = self.enter_context(ThreadPoolExecutor(len(self.idle)))
        self.working: dict[Future[Result], Member] = {}
        self._apply = compiled(self.apply)

    def next_update(self, request: Request, rates: Rates) -> Result:
        while self.idle:
            member = self.idle.popleft()
            self.working[self.threads.submit(self._work, member, request, rates)] = member
        done = wait(self.working, return_when=FIRST_COMPLETED).done
        future = next(future for future in self.working if future in done)
        self.idle.append(self.working.pop(future))
        return future.result()

    def apply(
        self, rollout: Rollout, batch: Batch, gradients: list[list[Tensor]], rates: Tensor
    ) -> Tensor:
        update = self.update
        update.set_rates(rates)
        update.learner.rescale_critics(batch)
        for descent, gradient in zip(update.descents, gradients, strict=True):
            descent.apply(gradient)
        update.agent.policy.observe(flat(rollout.observations), batch.valid)
        return update.weights_are_finite()

    def _work(self, member: Member, request: Request, rates: Rates) -> Result:
        with self.lock:
            member.copy_weights()
            member.learner.entropy_bonus.assign(rates.entropy_bonus)
            copied_at = self.updates_applied
        collected = member.collector.collect(request)
        rollout = collected.rollout
        if request.iteration == 0:  # warms the normaliser up
            member.agent.policy.observe(flat(rollout.observations), flat(rollout.valid))
        batch, gradients, tensors = member.gradients(rollout)
        with self.lock:
            tensors["finite"] = self._apply(rollout, batch, gradients, np.array(rates, np.float32))
            staleness = self.updates_applied - copied_at
            self.updates_applied += 1
        metrics = {name: float(np.asarray(value)) for name, value in tensors.items()}
        return collected, metrics | {"policy/staleness": float(staleness)}
