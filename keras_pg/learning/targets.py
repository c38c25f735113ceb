"""From a rollout to what is learned from it: the returns, and what the critics expected."""

from typing import NamedTuple

from keras_pg.backend import Tensor, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.learning.batch import Batch
from keras_pg.learning.loops import in_blocks
from keras_pg.learning.returns import lambda_returns
from keras_pg.policy import tensor_ops
from keras_pg.policy.network import Features, Memory, Network
from keras_pg.settings.config import Settings


class Outlook(NamedTuple):
    """A critic's view of a rollout."""

    values: Tensor  # V(s) or Q(s, a), a row per step
    next_values: Tensor  # the same for s′, [T, N]
    states: Tensor  # of its memory, after each row


def following(values: Tensor) -> Tensor:
    """Each step's next row, with zeros after the last."""
    return tf.concat([values[1:], tf.zeros_like(values[:1])], axis=0)


def returns_of(
    rollout: Rollout, next_values: Tensor, settings: Settings, gamma: Tensor, gae_lambda: Tensor
) -> Tensor:
    """The algorithm's G for each step, [T, N]."""
    target, ended = settings.algorithm.target, rollout.terminated + rollout.truncated
    # A time limit ends a Monte Carlo return. The other targets bootstrap through it.
    final = ended if target == "monte-carlo" else rollout.terminated
    returns = lambda_returns(
        rewards=rollout.rewards,
        discounts=gamma * (1 - final),
        next_values=next_values,
        continues=(1 - ended) * following(rollout.valid),
        lambda_={"monte-carlo": 1.0, "one-step": 0.0, "lambda": gae_lambda}[target],
    )
    return tf.broadcast_to(returns[:1], returns.shape) if settings.trajectory_return else returns


def outlook(
    network: Network, role: str, rollout: Rollout, batch: Batch, noise: Tensor, settings: Settings
) -> Outlook:
    """The value of s′ is that of the next row, so the critic runs again only at the stops."""
    known, states = network.remembered(role, batch.features, batch.memory(role))
    values = in_blocks(lambda *rows: network.value(role, *rows), known, batch.samples)
    if settings.algorithm.target == "monte-carlo" and settings.whole_episodes:
        return Outlook(values, tf.zeros_like(rollout.rewards), states)

    stops, (steps, count) = rollout.stops, rollout.valid.shape
    rows = tf.minimum(stops.times, steps - 1) * count + stops.columns
    taken = network.as_previous(tf.gather(batch.samples, rows)) if batch.cells else None
    final = network.encode(network.features(stops.inputs, taken))
    known_at_stops, _ = network.remembered(role, final, _memory_after(states, rows))
    if role == "q" and settings.q_target == "max":
        ahead = best_values(network, known, batch.features)
        at_stops = best_values(network, known_at_stops, final)
    else:
        # The next action is the one that was taken, where that is known: under held noise, a fresh
        # draw would make Q the value of another policy than V's.
        drawn = None
        if role == "q":
            _, own = network.remembered("policy", batch.features, batch.memory("policy"))
            drawn = network.distribution(final, _memory_after(own, rows))[0].sample(
                tensor_ops, noise
            )
        ahead, at_stops = values, network.value(role, known_at_stops, drawn)
    # An extra row takes the stops that are padding.
    next_values = tf.pad(tf.reshape(ahead, (steps, count))[1:], [(0, 2), (0, 0)])
    places = tf.stack([stops.times, stops.columns], axis=1)
    return Outlook(values, tf.tensor_scatter_nd_update(next_values, places, at_stops)[:-1], states)


def _memory_after(states: Tensor | None, rows: Tensor) -> Memory | None:
    return None if states is None else Memory(tf.gather(states, rows))


def best_values(network: Network, known: Tensor, features: Features) -> Tensor:
    """max Q(s, ·) over the actions that are allowed."""

    def value_of(action: Tensor) -> Tensor:
        return network.value("q", known, tf.fill((known.shape[0], 1), action))

    options = tf.range(network.blueprint.actions.noise_width, dtype=tf.float32)
    values = tf.transpose(tf.map_fn(value_of, options))
    if "mask" in features:
        values = tf.where(features["mask"], values, tf.reduce_min(values, 1, keepdims=True))
    return tf.reduce_max(values, axis=1)
