"""Collects from its share of the environments with a NumPy copy of the policy."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from keras_pg.collection.calls import Call, record
from keras_pg.collection.environments.task import Task
from keras_pg.collection.noise import hold
from keras_pg.collection.player import Player
from keras_pg.collection.rollout import Collected, Request
from keras_pg.collection.stagger import due_for_restart, give_head_starts
from keras_pg.policy import numpy_ops
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.seeding import Stream, generator, reset_seeds, seeded_globals

NOISE_BLOCK = 128
SECONDS_TO_CLOSE = 5  # then an actor in another process is killed


@dataclass(frozen=True)
class Assignment:
    """One actor's share of the environments."""

    task: Task
    blueprint: Blueprint
    seed: int
    index: int
    copies: range  # its own, among the run's
    all_copies: int
    rollout_steps: int | None  # None for one whole episode per environment
    scouting_steps: int  # that it may spend on finding where a long episode ends

    @property
    def places(self) -> np.ndarray:
        return np.array(self.copies) / self.all_copies


class Actor:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.player: Player | None = None
        self.started = False
        self.noise = np.empty(0)
        self.history: list[Call] = []

    def collect(self, weights: Arrays, request: Request) -> Collected:
        job, deadline = self.assignment, time.monotonic() + request.seconds
        player, once = self.open(), job.rollout_steps is None
        rng = generator(job.seed, Stream.TRAINING, job.index, request.iteration)
        with seeded_globals(rng):
            if is_first := not self.started:
                player.reset(reset_seeds(rng, Stream.TRAINING, player.envs.copies), once=once)
                self.noise = job.blueprint.actions.noise(numpy_ops, rng, player.envs.count)
                self.started, self.age, self.episode = True, 0, job.task.time_limit or 0
                self.spread = False
            elif once:
                player.reset([None] * player.envs.copies, once=True)
            noises = islice(self._noises(rng, request.noise_correlation), job.rollout_steps)
            policy = Policy(job.blueprint, weights)
            collected = player.play(policy, noises, deadline)
            if is_first and job.scouting_steps and not collected.episodes:
                collected = self._head_start(player, policy, collected, rng, request.seconds / 5)
            elif job.rollout_steps and not self.spread and job.task.kind == "single":
                self._stagger(player, collected, job.rollout_steps)
        return collected

    def call(self, *calls: Call) -> list[Any]:
        """Gives each copy's answer to the last. All are made again on copies that come later."""
        envs, answers = self.open().envs, []
        for call in calls:
            answers = call.on(envs)
            record(self.history, call)
        return answers

    def open(self) -> Player:
        job = self.assignment
        if self.player is None:
            [seed] = reset_seeds(
                generator(job.seed, Stream.TRAINING, job.index), Stream.TRAINING, 1
            )
            envs = job.task.open(len(job.copies), seed, (job.copies.start, job.all_copies))
            self.player, self.started = Player(envs, job.blueprint.state_size), False
            for call in self.history:
                call.on(envs)
        return self.player

    def close(self) -> None:
        """Frees the environments. A later call makes new ones."""
        player, self.player = self.player, None
        if player:
            player.envs.close()

    def _noises(self, rng: np.random.Generator, correlation: float) -> Iterator[np.ndarray]:
        job = self.assignment
        shape = job.rollout_steps or NOISE_BLOCK, len(self.noise)
        while True:
            fresh = job.blueprint.actions.noise(numpy_ops, rng, *shape)
            for noise in hold(rng, fresh, self.noise, correlation):
                self.noise = noise
                yield noise

    def _head_start(
        self, player: Player, policy: Policy, first: Collected, rng: Any, seconds: float
    ) -> Collected:
        job, deadline, noises = self.assignment, time.monotonic() + seconds, self._noises(rng, 0)

        def play(steps: int) -> Collected:
            if time.monotonic() > deadline:
                return first._replace(steps=0)
            return player.play(policy, islice(noises, steps), deadline)

        taken, self.spread = give_head_starts(
            player, play, job.places, job.rollout_steps or 1, job.scouting_steps
        )
        return first._replace(steps=first.steps + taken)

    def _stagger(self, player: Player, collected: Collected, steps: int) -> None:
        self.age += steps
        lengths = [episode.length for episode in collected.episodes]
        if lengths and not self.episode:  # with no time limit, the first ends show the length
            together = len(lengths) == player.envs.count and len(set(lengths)) == 1
            self.episode = lengths[0] if together else 1
            self.age -= self.episode
        if self.age < self.episode:
            places = self.assignment.places
            due = due_for_restart(player.tally.length, self.age, steps, self.episode, places)
            player.restart(due.tolist())
