"""Episode accounting, for training and evaluation, through Gymnasium and on twins."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Episode(NamedTuple):
    total_reward: float
    length: int
    terminated: bool
    cut: bool = False  # ended by us, because the environment never did
    success: float | None = None  # as the last step's `info` reports it
    info: Mapping[str, float] = {}  # "KEY/mean", "KEY/sum" and "KEY/last", for --log-info
    agents: int = 1  # that shared the reward


class Tally:
    """The episode in progress in each column."""

    def __init__(self, count: int) -> None:
        self.total_reward, self.length = np.zeros(count), np.zeros(count)

    def forget(self, columns: Any = slice(None)) -> None:
        self.total_reward[columns] = self.length[columns] = 0

    def add(
        self,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        valid: np.ndarray,
        remarks: Mapping[tuple[int, int], Mapping[str, Any]],
    ) -> list[Episode]:
        """Takes [T, N] steps. `remarks` has more fields for the episode at a (time, column)."""
        steps, count = rewards.shape
        # Each column is laid after what it carried, and before a blank for what it carries on.
        amounts = np.zeros((2, count, steps + 2))
        amounts[:, :, 0] = self.total_reward, self.length
        amounts[0, :, 1:-1], amounts[1, :, 1:-1] = (rewards * valid).T, valid.T
        closes = np.ones((count, steps + 2), bool)
        closes[:, 0], closes[:, 1:-1] = False, ((terminated + truncated) * valid).T
        ends = np.flatnonzero(closes)
        sums = np.add.reduceat(amounts.reshape(2, -1), np.append(0, ends[:-1] + 1), axis=1)
        columns, places = np.divmod(ends, steps + 2)
        over = places <= steps
        self.total_reward, self.length = sums[:, ~over]
        times, columns = places[over] - 1, columns[over]
        facts = times, columns, *sums[:, over], terminated[times, columns] > 0
        episodes = [
            Episode(total, int(length), final, **remarks.get((time, column), {}))
            for time, column, total, length, final in zip(*(f.tolist() for f in facts), strict=True)
        ]
        return [
            e if e.agents == 1 else e._replace(total_reward=e.total_reward / e.agents)
            for e in episodes
        ]


class InfoTally:
    """The same for the entries of `info` that are logged. A step may lack any of them."""

    def __init__(self, keys: Sequence[str], count: int, agents: int) -> None:
        self.keys, self.agents = keys, agents
        self.sums, self.counts, self.latest = np.zeros((3, count, len(keys)))

    def add(self, values: np.ndarray, valid: np.ndarray) -> None:
        there = valid[:, None] & ~np.isnan(values)
        np.add(self.sums, values, out=self.sums, where=there)
        np.copyto(self.latest, values, where=there)
        self.counts += there

    def forget(self, columns: Any) -> None:
        self.sums[columns] = self.counts[columns] = 0

    def close(self, copy: int) -> dict[str, float]:
        """Each is the mean over the agents that reported it."""
        columns = slice(copy * self.agents, (copy + 1) * self.agents)
        found: dict[str, float] = {}
        for index, key in enumerate(self.keys):
            sums, counts, latest = (
                x[columns, index] for x in (self.sums, self.counts, self.latest)
            )
            if (told := counts > 0).any():
                facts = {"mean": sums[told] / counts[told], "sum": sums[told], "last": latest[told]}
                found |= {f"{key}/{name}": float(each.mean()) for name, each in facts.items()}
        self.forget(columns)
        return found


def success_of(info: Any) -> float | None:
    """From 0 to 1, or None where `info` gives no answer."""
    reported = info.get("is_success", info.get("success")) if isinstance(info, Mapping) else None
    if reported is None:
        return None
    if isinstance(reported, str):
        words = {"true": 1, "yes": 1, "false": 0, "no": 0}
        reported = words.get(reported.strip().lower(), reported)
    try:
        value = float(np.min(np.asarray(reported, float)))  # several goals must all be met
    except (TypeError, ValueError):
        return None
    return None if np.isnan(value) else min(max(value, 0.0), 1.0)


def episode_metrics(episodes: Sequence[Episode], prefix: str = "episode") -> dict[str, float]:
    columns: dict[str, list[float]] = {
        "return": [episode.total_reward for episode in episodes],
        "length": [episode.length for episode in episodes],
        "success_rate": [episode.success for episode in episodes if episode.success is not None],
    }
    tagged = {f"{prefix}/{name}": values for name, values in columns.items()}
    root = "info" if prefix == "episode" else f"{prefix}/info"
    for episode in episodes:
        for name, value in episode.info.items():
            tagged.setdefault(f"{root}/{name}", []).append(value)
    return {tag: sum(values) / len(values) for tag, values in tagged.items() if values}


def score(episodes: Sequence[Episode]) -> dict[str, Any]:
    returns = np.array([episode.total_reward for episode in episodes])
    metrics = episode_metrics(episodes)
    info: dict[str, dict[str, float]] = {}
    for tag, value in metrics.items():
        if tag.startswith("info/"):
            key, _, fact = tag.removeprefix("info/").rpartition("/")
            info.setdefault(key, {})[fact] = value
    return {
        "episodes": len(episodes),
        "return_mean": float(returns.mean()),
        "return_std": float(returns.std()),
        "return_min": float(returns.min()),
        "length_mean": float(np.mean([episode.length for episode in episodes])),
        "terminated_share": float(np.mean([episode.terminated for episode in episodes])),
        "cut_episodes": sum(episode.cut for episode in episodes),
        "success_rate": metrics.get("episode/success_rate"),
        "info": info,
    }
