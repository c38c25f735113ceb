"""Steps Gymnasium environments with a NumPy copy of the policy. It never imports TensorFlow."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keras_pg.collection.environments.copies import Episode
from keras_pg.collection.environments.task import Task
from keras_pg.collection.rollout import Collected, Request, Rollout
from keras_pg.policy.distributions import sample
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.policy.noise import hold
from keras_pg.seeding import Stream, generator, reset_seeds, seeded_globals

NOISE_BLOCK = 128
SECONDS_TO_CLOSE = 5  # then an actor in another process is killed


@dataclass(frozen=True)
class Assignment:
    """One actor's share of the environments."""

    task: Task
    activation: str
    seed: int
    index: int
    num_envs: int
    rollout_steps: int | None  # None for one whole episode per environment


class Actor:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.whole_episodes = assignment.rollout_steps is None
        rng = generator(assignment.seed, Stream.CONSTRUCTION, assignment.index)
        with seeded_globals(rng):
            self.envs = assignment.task.open(assignment.num_envs, cut=self.whole_episodes)
        self.noise = assignment.task.actions.noise(rng, assignment.num_envs)
        self.started = False

    def collect(self, weights: Arrays, request: Request) -> Collected:
        job, task = self.assignment, self.assignment.task
        policy = Policy(weights, task.observations, task.actions, job.activation)
        rng = generator(job.seed, Stream.TRAINING, job.index, request.iteration)
        with seeded_globals(rng):
            self._start_episodes(rng)
            return self._run(policy, self._noises(rng, request.noise_correlation), request.seconds)

    def close(self) -> None:
        self.envs.close()

    def _start_episodes(self, rng: np.random.Generator) -> None:
        count = self.assignment.num_envs
        if not self.started:
            for index, seed in enumerate(reset_seeds(rng, Stream.TRAINING, count)):
                self.envs.reset(index, seed)
        elif self.whole_episodes:
            for index in range(count):
                self.envs.reset(index)
        self.started = True

    def _run(self, policy: Policy, noises: Iterator[np.ndarray], seconds: float) -> Collected:
        envs, actions, count = self.envs, policy.actions, self.assignment.num_envs
        deadline = time.monotonic() + seconds
        active, valid = list(range(count)), [True] * count
        steps: list[Rollout] = []
        episodes: list[Episode] = []
        while active and len(steps) != self.assignment.rollout_steps:
            observations = envs.observations
            samples = sample(policy.distribution(observations, np), next(noises), np)
            after, rewards, terminated, truncated, ended = envs.step(
                actions.split(actions.decode(samples, np), count), active
            )
            steps.append(
                Rollout(observations, samples, rewards, after, terminated, truncated, valid)
            )
            for index, episode in ended.items():
                episodes.append(episode)
                if self.whole_episodes:
                    active.remove(index)
                    valid = [*valid[:index], False, *valid[index + 1 :]]
                else:
                    envs.reset(index)
            if time.monotonic() > deadline:
                break
        rollout = Rollout(*(np.array(column, np.float32) for column in zip(*steps, strict=True)))
        return Collected(rollout, episodes, int(np.count_nonzero(rollout.valid)))

    def _noises(self, rng: np.random.Generator, correlation: float) -> Iterator[np.ndarray]:
        job = self.assignment
        while True:
            fresh = job.task.actions.noise(rng, job.rollout_steps or NOISE_BLOCK, job.num_envs)
            for noise in hold(rng, fresh, self.noise, correlation):
                self.noise = noise
                yield noise
