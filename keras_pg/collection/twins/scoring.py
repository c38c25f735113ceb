"""Evaluation on a twin, where thousands of episodes cost next to nothing."""

from keras_pg.backend import Tensor, tf
from keras_pg.collection.environments.task import Task
from keras_pg.collection.episodes import Episode
from keras_pg.collection.twins import Trainable
from keras_pg.collection.twins.simulation import Simulation, tensor_seed
from keras_pg.seeding import Stream, generator


class TwinEvaluator:
    """Plays the same `count` starts to their end, with the agent's most likely actions."""

    def __init__(self, task: Task, agent: Trainable, count: int, seed: int) -> None:
        self.task, self.simulation, self.count = task, Simulation(task, agent), count
        self.seed = tensor_seed(generator(seed, Stream.SELECTION))
        self._play = self.simulation.compile(self.play, count, task.horizon)

    def __call__(self) -> list[Episode]:
        return [
            Episode(total, int(length), bool(ended), not (ended or self.task.time_limit))
            for total, length, ended in self._play(self.seed).tolist()
        ]

    def play(self, seed: Tensor) -> Tensor:
        def unfinished(time: Tensor, *carried: Tensor) -> Tensor:
            return (time < self.task.horizon) & tf.reduce_any(carried[-1] == 0)

        def advance(time: Tensor, physics: Tensor, memory: Tensor, *tally: Tensor) -> tuple:
            step, (total, length, ended) = (
                self.simulation.step(physics, memory, None, seed, time),
                tally,
            )
            over = ended > 0
            physics = tf.where(over[:, None], physics, step.physics)
            total, length = tf.where(over, total, total + step.rewards), length + 1 - ended
            return time + 1, physics, step.memory, total, length, tf.maximum(ended, step.terminated)

        zeros = tf.zeros(self.count)
        memory = tf.zeros((self.count, self.simulation.agent.blueprint.state_size))
        start = 0, self.simulation.twin.reset(self.count, seed), memory, zeros, zeros, zeros
        return tf.stack(tf.while_loop(unfinished, advance, start)[3:], axis=1)
