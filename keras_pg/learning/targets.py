"""From a rollout to what is learned from it: the weights on log π, and the critics' targets."""

from typing import NamedTuple

from keras_pg.algorithms import ALGORITHMS, Estimates
from keras_pg.backend import Tensor, tf
from keras_pg.collection.rollout import Rollout
from keras_pg.learning.agent import Agent
from keras_pg.learning.loops import in_blocks
from keras_pg.learning.objectives import explained_variance
from keras_pg.learning.returns import lambda_returns
from keras_pg.policy import tensor_ops
from keras_pg.policy.distributions import sample
from keras_pg.settings.config import Config


class Targets(NamedTuple):
    """Flat over time and environments, in raw reward units."""

    weights: Tensor
    for_critics: dict[str, Tensor]
    predictions: dict[str, Tensor]
    explained_variance: Tensor


def flat(values: Tensor) -> Tensor:
    """[T, N, ...] to [T · N, ...]."""
    return tf.reshape(values, (-1, *values.shape[2:]))


def following(values: Tensor) -> Tensor:
    """Each step's next row, with zeros after the last."""
    return tf.concat([values[1:], tf.zeros_like(values[:1])], axis=0)


def continues(rollout: Rollout) -> Tensor:
    """1 where the next row is the same episode's next step."""
    return (1 - rollout.terminated - rollout.truncated) * following(rollout.valid)


def returns_of(rollout: Rollout, next_values: Tensor, config: Config) -> Tensor:
    """The algorithm's G for each step, [T, N]."""
    target = ALGORITHMS[config.algo].target
    ended = rollout.terminated + rollout.truncated
    # A time limit ends a Monte Carlo return. The other targets bootstrap through it.
    final = ended if target == "monte-carlo" else rollout.terminated
    returns = lambda_returns(
        rewards=rollout.rewards,
        discounts=config.gamma * (1 - final),
        next_values=next_values,
        continues=continues(rollout),
        lambda_={"monte-carlo": 1.0, "one-step": 0.0, "lambda": config.gae_lambda}[target],
    )
    return tf.broadcast_to(returns[:1], tf.shape(returns)) if config.trajectory_return else returns


def next_state_values(agent: Agent, rollout: Rollout, values: Tensor) -> Tensor:
    """V(s′) is the next row's V(s), so the critic runs again only where an episode was cut."""
    cut = rollout.valid * (1 - rollout.terminated - continues(rollout))

    def evaluate_earliest(pending: Tensor, next_values: Tensor) -> tuple[Tensor, Tensor]:
        time = tf.argmax(pending, output_type=tf.int32)
        row = agent.critics["v"](agent.policy.features(tf.gather(rollout.next_observations, time)))
        return (
            tf.tensor_scatter_nd_update(pending, [[time]], [0.0]),
            tf.tensor_scatter_nd_update(next_values, [[time]], row[None]),
        )

    start = tf.reduce_max(cut, axis=1), following(values)
    return tf.while_loop(lambda pending, _: tf.reduce_any(pending > 0), evaluate_earliest, start)[1]


def next_action_values(agent: Agent, rollout: Rollout, noise: Tensor, config: Config) -> Tensor:
    """Q(s′, a′) for the policy's next action, or the largest Q(s′, ·)."""
    critic, features = agent.critics["q"], agent.policy.features(flat(rollout.next_observations))
    if config.q_target == "max":
        every_action = range(agent.task.actions.most_options)
        candidates = [tf.ones_like(features[:, :1]) * action for action in every_action]
    else:
        # The action that was really taken, where it is known: under held noise a fresh draw would
        # make Q the value of another policy than V's.
        known = flat(continues(rollout))[:, None] > 0
        drawn = sample(agent.policy(features), noise, tensor_ops)
        candidates = [tf.where(known, flat(following(rollout.samples)), drawn)]
    values = [in_blocks(critic, agent.critic_input("q", features, action)) for action in candidates]
    return tf.reshape(tf.reduce_max(values, axis=0), tf.shape(rollout.rewards))


def targets_of(agent: Agent, rollout: Rollout, noise: Tensor, config: Config) -> Targets:
    algorithm, shape = ALGORITHMS[config.algo], tf.shape(rollout.rewards)
    features, samples = agent.policy.features(flat(rollout.observations)), flat(rollout.samples)
    bootstraps = algorithm.target != "monte-carlo" or not config.whole_episodes
    predictions, for_critics = {}, {}
    for name, critic in agent.critics.items():
        predictions[name] = in_blocks(critic, agent.critic_input(name, features, samples))
        if not bootstraps:
            next_values = tf.zeros(shape)
        elif name == "v":
            next_values = next_state_values(agent, rollout, tf.reshape(predictions[name], shape))
        else:
            next_values = next_action_values(agent, rollout, noise, config)
        for_critics[name] = flat(returns_of(rollout, next_values, config))
    if algorithm.critics:
        name = algorithm.critics[0]
        returns = for_critics[name]
        fit = explained_variance(
            targets=returns, predictions=predictions[name], valid=flat(rollout.valid)
        )
    else:
        returns, fit = flat(returns_of(rollout, tf.zeros(shape), config)), tf.zeros(())
    weights = algorithm.weight(Estimates(returns, **predictions))
    return tf.nest.map_structure(tf.stop_gradient, Targets(weights, for_critics, predictions, fit))
