"""One iteration's gradient steps, over epochs and minibatches, inside a single tf.function."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from keras_pg.backend import Tensor, compiled, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.learning.agent import Agent
from keras_pg.learning.batch import Batch, preceded_by, rows_of, window_length, window_starts
from keras_pg.learning.descent import as_vector, sweep
from keras_pg.learning.loops import for_each, in_blocks
from keras_pg.learning.losses import Losses
from keras_pg.learning.objectives import approximate_kl, masked_mean
from keras_pg.learning.student import Student
from keras_pg.learning.trust_region import line_search, natural_step
from keras_pg.learning.weighing import Weighing
from keras_pg.policy import tensor_ops
from keras_pg.policy.heads import Distribution, gaussian_of
from keras_pg.policy.inference import Arrays
from keras_pg.settings.schedule import Dials

Metrics = dict[str, Tensor]

WATCHED_ROWS, PICTURE_ROWS = 512, 128  # the KL, entropy and std are measured on a sample this large
WORTH_TWO_CORES = 16_000  # in rows times epochs; below it, the extra XLA calls cost more


class Update:
    """Takes gradients at `agent`'s weights, and moves the student's by them.

    The two are one, unless an asynchronous thread has a copy of its own.
    """

    def __init__(self, student: Student, rows: int, agent: Agent | None = None) -> None:
        self.student, self.agent = student, agent or student.agent
        self.network, self.settings = self.agent.network, self.agent.settings
        self.critic_states: Arrays = {}  # their memory, from one rollout to the next
        with tf.device(self.agent.device):
            self._dials = tf.Variable(tf.zeros(len(Dials._fields)), trainable=False)
            self._moved_too_far = tf.Variable(False, trainable=False)
        agents = list(dict.fromkeys([self.agent, student.agent]))
        self.losses = Losses(self.agent, self.dials)
        self.weighing = Weighing(agents, student.weight_moments, self.dials)

        settings, blueprint = self.settings, self.agent.blueprint
        self.epochs = 1 if settings.algorithm.asynchronous else settings.epochs
        self.natural = settings.algorithm.step_rule == "natural-gradient"
        # A critic that moved the encoder would take the policy out of its trust region.
        self.joint = bool(blueprint.critics) and blueprint.shares_encoder and not self.natural
        work = rows * self.epochs * (8 if blueprint.memory_size else 1)
        apart = bool(blueprint.critics) and not self.joint and settings.threads != 1
        # XLA's convolutions are slower than oneDNN's, and it lacks some of a user's operations.
        use_xla = blueprint.suits_xla and self.agent.supports_xla
        self.staged = use_xla and apart and work >= WORTH_TWO_CORES
        one_call = use_xla and not self.staged
        graph = tf.function(self.run, autograph=False, jit_compile=one_call)
        own = [self._dials, self._moved_too_far, *student.all_variables()]
        self._traced = self.agent.traced(graph, ("update", self.staged, len(agents)), own, one_call)

    def __call__(
        self, rollout: Rollout, rng: np.random.Generator, dials: Dials
    ) -> dict[str, float]:
        blueprint, normaliser = self.agent.blueprint, self.student.normaliser
        warms_up = normaliser.is_empty
        statistics = normaliser.observe(rollout, rng)
        if warms_up:  # the heads are still zero, so this leaves the policy as it acted
            self.agent.assign(statistics)
        if blueprint.memory_size and not self.critic_states:
            blank = np.zeros((len(rollout.state), blueprint.memory_size), np.float32)
            self.critic_states = dict.fromkeys(blueprint.critics, blank)
        # Shuffled in NumPy, which is many times faster at it than XLA.
        starts, used = window_starts(rollout.valid, bool(blueprint.memory_size))
        orders = np.stack([rng.permutation(len(starts)) for _ in range(self.epochs)])
        length = window_length(len(rollout.valid)) if blueprint.memory_size else 1
        most = max((PICTURE_ROWS if blueprint.shares_encoder else WATCHED_ROWS) // length, 1)
        watched = np.resize(orders[0][used[orders[0]]], min(most, len(starts)))
        draws = len(rollout.stops.times) if "q" in blueprint.critics else 0
        noise = blueprint.actions.noise(np, rng, draws)
        arguments = rollout, starts[orders], starts[watched], noise, np.array(dials, np.float32)
        metrics, self.critic_states = self._call(*arguments, self.critic_states, statistics)
        numbers = {name: float(value) for name, value in metrics.items()}
        if numbers["finite"]:
            self.student.realign_if_due()
        return numbers

    def run(
        self,
        rollout: Rollout,
        orders: Tensor,
        watched: Tensor,
        noise: Tensor,
        dials: Tensor,
        critic_states: dict[str, Tensor],
        statistics: dict[str, Tensor],
    ) -> tuple[Metrics, dict[str, Tensor]]:
        """As XLA calls of their own, stages that write no shared variable run side by side."""
        settings = self.settings
        stage = (
            compiled if self.staged and not tf.executing_eagerly() else lambda function: function
        )
        start = as_vector(self.student.policy.variables)
        batch, seen, carried = stage(self.begin)(rollout, dials, critic_states)
        old_log_pi, before = stage(self.as_it_acted)(seen, watched)
        # Each round computes its weights and targets afresh, then runs its share of the epochs.
        rounds = self.epochs if settings.refresh_advantages and not self.natural else 1

        def learn(orders: Tensor) -> Tensor:
            read = seen if rounds == 1 else self.encoded(batch)
            weights, targets, cells, fit = stage(self.weighing.__call__)(rollout, read, noise)
            weighed = batch._replace(
                old_log_pi=old_log_pi, weights=weights, targets=targets, cells=batch.cells | cells
            )
            if self.joint:
                return tf.concat([self.fit(self.losses.joint, weighed, orders), [fit]], axis=0)
            policy_loss = stage(self.fit_policy)(weighed, orders)
            weighed = weighed._replace(features=read.features)
            value_loss = stage(self.fit_critics)(weighed, orders) if targets else 0.0
            return tf.stack([policy_loss, value_loss, fit])

        results = for_each(learn, tf.reshape(orders, (rounds, self.epochs // rounds, -1)))
        return stage(self.finish)(batch, watched, start, before, results, statistics), carried

    def begin(
        self, rollout: Rollout, dials: Tensor, critic_states: dict[str, Tensor]
    ) -> tuple[Batch, Batch, dict[str, Tensor]]:
        """The rows, the same with their pictures encoded, and the critics' memory after them."""
        self._dials.assign(dials)
        self._moved_too_far.assign(False)
        self.student.set_rates(Dials(*tf.unstack(dials)))
        batch = rows_of(self.network, rollout, critic_states)
        seen, cells, carried = self.encoded(batch), dict(batch.cells), {}
        for role in self.agent.parts if cells else ():
            _, states = self.network.remembered(role, seen.features, seen.memory(role))
            if role == "policy":
                cells[role] = preceded_by(cells[role], states)
            else:
                carried[role] = states[-rollout.valid.shape[1] :]
        return batch._replace(cells=cells), seen._replace(cells=cells), carried

    def as_it_acted(self, batch: Batch, watched: Tensor) -> tuple[Tensor, Distribution]:
        """log π_old of every row, and π_old on those that are watched."""
        batch, old_log_pi = _of_policy(batch), batch.old_log_pi
        if self.settings.algorithm.corrects_for_reuse:
            old_log_pi = self.log_pi(batch) if batch.cells else in_blocks(self.log_pi, batch)
        return old_log_pi, self.losses.distribution(batch.windows(watched))

    def fit_policy(self, batch: Batch, orders: Tensor) -> Tensor:
        batch = _of_policy(batch)
        if not self.natural:
            return self.fit(self.losses.policy, batch, orders)
        kl = partial(self.kl, self.losses.distribution(batch), batch)
        variables = self.student.policy.variables
        return natural_step(partial(self.losses.policy, batch), kl, variables, self.dials().max_kl)

    def fit_critics(self, batch: Batch, orders: Tensor) -> Tensor:
        return self.fit(self.losses.critics, batch, orders)

    def fit(self, loss_of: Callable[[Batch], Tensor], batch: Batch, orders: Tensor) -> Tensor:
        settings, student = self.settings, self.student
        moves_policy, moves_critics = loss_of != self.losses.critics, loss_of != self.losses.policy
        descents = [student.policy] * moves_policy + student.critics * moves_critics
        roles = ["policy"] * moves_policy + list(self.agent.scales) * moves_critics

        def step(minibatch: Batch) -> Tensor:
            loss, gradients = self.losses.gradients(
                loss_of, self.agent.trainable(*roles), minibatch
            )
            for descent in descents:
                descent.apply([gradients.pop(0) for _ in descent.variables])
            return loss

        def careful_step(minibatch: Batch) -> Tensor:
            kl = approximate_kl(self.log_pi(minibatch) - minibatch.old_log_pi, minibatch.valid)
            too_far = self._moved_too_far.assign(self._moved_too_far | (kl > settings.target_kl))
            return tf.cond(too_far, lambda: tf.zeros([2] * self.joint), lambda: step(minibatch))

        careful = moves_policy and settings.target_kl and settings.algorithm.corrects_for_reuse
        minibatches = settings.minibatches if moves_policy else settings.critic_minibatches
        minibatches = 1 if settings.algorithm.asynchronous else minibatches
        return sweep(careful_step if careful else step, batch, orders, minibatches)

    def finish(
        self,
        batch: Batch,
        watched: Tensor,
        start: Tensor,
        before: Distribution,
        results: Tensor,
        statistics: dict[str, Tensor],
    ) -> Metrics:
        sample = _of_policy(batch).windows(watched)
        per_step = {"policy/entropy": before.entropy(tensor_ops)}
        if gaussian := gaussian_of(before):
            per_step["policy/std"] = tf.reduce_mean(tf.exp(gaussian.log_std) + 0 * gaussian.mean, 1)
        metrics = {name: masked_mean(values, sample.valid) for name, values in per_step.items()}
        if self.agent is self.student.agent:
            kl, variables = partial(self.kl, before, sample), self.student.policy.variables
            if self.settings.max_kl and not self.natural:
                move = as_vector(variables) - start
                line_search(variables, start, move, lambda: kl() <= self.dials().max_kl)
            metrics["policy/kl"] = kl()
        metrics["loss/policy"] = tf.reduce_mean(results[:, 0])
        if self.agent.scales:
            metrics["loss/value"] = tf.reduce_mean(results[:, 1])
            metrics["critic/explained_variance"] = results[0, 2]
        self.student.agent.assign(statistics)  # last, so that collection and update saw one scale
        return metrics | {"finite": self.student.weights_are_finite()}

    def dials(self) -> Dials:
        return Dials(*tf.unstack(self._dials))

    def kl(self, before: Any, batch: Batch) -> Tensor:
        return masked_mean(before.kl(tensor_ops, self.losses.distribution(batch)), batch.valid)

    def log_pi(self, batch: Batch) -> Tensor:
        return self.losses.distribution(batch).log_probability(tensor_ops, batch.samples)

    def encoded(self, batch: Batch) -> Batch:
        """With the shared encoder's work done, and so with no pictures."""
        if not self.agent.blueprint.shares_encoder:
            return batch
        network, features = self.network, batch.features

        def encode(rows: Tensor) -> Tensor:
            return network.encode({n: tf.gather(x, rows) for n, x in features.items()})["numbers"]

        numbers = in_blocks(encode, tf.range(batch.valid.shape[0]), block=PICTURE_ROWS)
        rest = {name: features[name] for name in ("mask", "previous") if name in features}
        return batch._replace(features=rest | {"numbers": numbers})

    def _call(self, *arguments: Any) -> Any:
        if self.settings.eager or tf.config.functions_run_eagerly():
            with tf.device(self.agent.device):
                outputs = self.run(*tf.nest.map_structure(tf.constant, arguments))
            return tf.nest.map_structure(np.array, outputs)
        return self._traced(*arguments)


def _of_policy(batch: Batch) -> Batch:
    cells = {name: batch.cells[name] for name in ("first", "policy") if batch.cells}
    return batch._replace(targets={}, cells=cells)
