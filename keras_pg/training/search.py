"""Whether a batch shows any sign of a reward that is still to be found."""

import numpy as np

from keras_pg.collection.rollout import Rollout

ROWS_PER_UNKNOWN = 8  # with fewer, a fit proves nothing


def found_nothing(rollout: Rollout, gaussians: int) -> bool:
    """No episode reached a final state, and each reward was a fixed cost plus the action's.

    All that a policy could learn from such a batch is to stop trying.
    """
    valid = rollout.valid > 0
    if rollout.terminated[valid].any() or valid.sum() < ROWS_PER_UNKNOWN * (1 + 2 * gaussians):
        return False
    rewards = rollout.rewards[valid].astype(float)
    if rewards.max() > 0:
        return False
    effort = np.minimum(abs(rollout.samples[valid][:, :gaussians].astype(float)), 1)
    costs = np.c_[np.ones(len(rewards)), effort, effort**2]
    unexplained = rewards - costs @ np.linalg.lstsq(costs, rewards, rcond=None)[0]
    return bool(abs(unexplained).max() <= 1e-5 * abs(rewards).max())
