"""What the curves of a run that did not succeed suggest, and the flag to try."""

import numpy as np

from keras_pg.runs.metrics import Row, curve
from keras_pg.settings.config import Settings
from keras_pg.settings.layering import flag

FEWEST_ROWS = 9


def diagnose(rows: list[Row], config: Settings, solved_at: float | None) -> list[str]:
    """With no threshold, only a run that is flat or still climbing gets advice."""
    returns, std, entropy, fit = (
        np.array(curve(rows, tag)[1])
        for tag in ("episode/return", "policy/std", "policy/entropy", "critic/explained_variance")
    )
    if len(returns) < FEWEST_ROWS:
        return []
    if np.ptp(returns) == 0 or (solved_at is not None and returns.max() <= 0 < solved_at):
        return [
            "The reward was never found: no training episode did better than "
            f"{returns.max():.3g}. Explore further with --noise-correlation 0.95 --noise-fade 0.5, "
            "or reward progress in the environment."
        ]
    start, (_, middle, end) = returns[: max(len(returns) // 20, 1)], np.array_split(returns, 3)
    noise = np.diff(returns).std() / np.sqrt(2)
    gain, late_gain = end.mean() - start.mean(), end.mean() - middle.mean()
    flat = gain < 2 * noise / np.sqrt(len(start))
    if not flat and late_gain > max(0.2 * gain, 4 * noise / np.sqrt(len(end))):
        return [f"The return was still climbing. Resume with --steps {3 * config.steps}."]
    if solved_at is None and not flat:
        return []
    advice = []
    if len(std) and config.std in ("network", "parameter"):
        if std[len(std) // 2] < 0.1 * config.initial_std * config.std_decay**0.5:
            advice.append(f"The std collapsed early, to {std[len(std) // 2]:.2g}.")
    elif len(entropy) and not len(std) and entropy[len(entropy) // 3] < 0.02 * entropy[0]:
        advice.append("The policy stopped trying other actions early.")
    if advice:
        size = "learning_rate" if config.algorithm.step_rule == "descent" else "max_kl"
        bonus, smaller = max(3 * config.entropy_bonus, 0.02), getattr(config, size) / 3
        advice[0] += f" Try --entropy-bonus {bonus:.2g}, or {flag(size)} {smaller:.2g}."
    elif len(fit) and np.median(fit[len(fit) // 2 :]) < 0.1:
        advice.append(
            "The critic explains almost nothing of the returns. Try --critic-learning-rate "
            f"{max(3 * config.critic_learning_rate, 1e-3):.2g} or a lower --gamma"
            + (
                ", or --memory gru if the observation hides something."
                if config.memory == "none"
                else "."
            )
        )
    state = "never rose" if flat else "has levelled off"
    return advice or [f"The return {state}, and the curves show no cause. Try keras-pg tune."]
