"""The `shift` and `scale` under which the bulk of each input has mean 0 and variance near 1."""

import numpy as np

from keras_pg.collection.rollout import Rollout
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import Arrays
from keras_pg.policy.numpy_ops import Array

FLOAT32_RESOLUTION = float(np.finfo(np.float32).eps)
SAMPLE_ROWS, PICTURES_PER_ROLLOUT = 256, 16
TAIL = 0.05  # of the distinct values, on each side
GAP = 30  # a value this many times further out than the one before it is no reading
WIDEST = 2  # the std that is used, in stds of the bulk
REALS = "observation_moments"


class Normaliser:
    """Running moments, which a uniform sample of the run's observations keeps near their bulk."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.encoding = encoding = blueprint.observations
        self.pictures = encoding.pictures if blueprint.normalised else {}
        self.reals = encoding.reals if blueprint.normalised else 0
        sizes = {f"{picture.name}_moments": picture.channels for picture in self.pictures.values()}
        self.state: Arrays = {}
        for name, size in (sizes | ({REALS: self.reals} if self.reals else {})).items():
            self.state[f"{name}/count"] = np.zeros(())
            self.state |= {f"{name}/{moment}": np.zeros(size) for moment in ("mean", "variance")}
        self.state |= {f"{p.name}_moments/span": np.zeros(()) for p in self.pictures.values()}
        if self.reals:
            self.state[f"{REALS}/sample"] = np.zeros((self.reals, SAMPLE_ROWS), np.float32)
            self.state[f"{REALS}/bulk"] = np.zeros((2, self.reals))  # mean and std; 0 if unknown
            self.state[f"{REALS}/fell"] = np.zeros(self.reals, bool)
            self.state[f"{REALS}/zeros"] = np.zeros(self.reals)  # as a share; empty if not counted
        self._last: np.ndarray | None = None

    @property
    def is_empty(self) -> bool:
        return not any(value for name, value in self.state.items() if name.endswith("/count"))

    def observe(self, rollout: Rollout, rng: np.random.Generator) -> Arrays:
        """Adds the rollout's observations, and gives the new values of the agent's variables."""
        statistics, valid = {}, rollout.valid > 0
        if self.reals:
            shown = rollout.inputs["numbers"][..., : self.reals]
            self._note_falls(shown, valid)
            rows = shown.reshape(-1, self.reals) if valid.all() else shown[valid]
            statistics["normaliser/shift"], statistics["normaliser/scale"] = self._reals(rows, rng)
        for index, picture in self.pictures.items():
            times, columns = rng.permutation(np.argwhere(valid))[:PICTURES_PER_ROLLOUT].T
            pixels = picture.channels_last(np, rollout.inputs[picture.name][times, columns])
            values = _in_float64(pixels.reshape(-1, picture.channels))
            mean, std = self._merge(f"{picture.name}_moments", values)
            # A channel that is nearly always blank would otherwise drown the others.
            least = self._span(picture.name, rollout.inputs[picture.name], valid) / 4
            least = least or self.encoding.parts[index][1].span
            statistics[f"{picture.name}/shift"] = mean
            statistics[f"{picture.name}/scale"] = 1 / np.maximum(std, least)
        return {name: array.astype(np.float32) for name, array in statistics.items()}

    def odd_inputs(self) -> dict[str, list[str]]:
        """Those that never varied, and those that only ever grew."""
        if not self.reals or self.state[f"{REALS}/count"] < SAMPLE_ROWS:
            return {"constant_inputs": [], "growing_inputs": []}
        mean, variance, fell = (
            self.state[f"{REALS}/{name}"] for name in ("mean", "variance", "fell")
        )
        varied = _has_varied(mean, np.sqrt(variance))
        odd = {"constant_inputs": ~varied, "growing_inputs": varied & ~fell}
        return {
            kind: [*map(self.encoding.entry_name, np.flatnonzero(odd[kind]).tolist())]
            for kind in odd
        }

    def _reals(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        state, before = self.state, float(self.state[f"{REALS}/count"])
        values, count, zeros = _in_float64(rows), before + len(rows), state[f"{REALS}/zeros"]
        if zeros.size:
            zeros += ((values == 0).sum(axis=0) - len(rows) * zeros) / count
        mean, std = self._merge(REALS, values)
        sample = state[f"{REALS}/sample"]
        places = np.flatnonzero(rng.random(sample.shape[1]) < len(rows) / count)
        sample[:, places] = rows[rng.integers(len(rows), size=len(places))].T
        # Measured at each hundredth that the run grows, and in small moves: a jump in an input's
        # scale would hurt a policy whose rate has fallen too low for it to recover.
        grown = int(100 * np.log1p(count)) - int(100 * np.log1p(before))
        if grown and sample.size and count >= SAMPLE_ROWS:
            known, found = state[f"{REALS}/bulk"], bulk_of(sample)
            moved = known + min(grown / 20, 0.5) * (found - known)
            state[f"{REALS}/bulk"] = np.where(known[1] > 0, moved, found)
        centre, spread = state[f"{REALS}/bulk"]
        spoiled = (spread > 0) & (std > WIDEST * spread)
        mean = np.where(spoiled, np.clip(mean, centre - spread, centre + spread), mean)
        std = np.where(spoiled, WIDEST * spread, std)
        # The floor follows the data: a fixed ε would flatten signals in very small units.
        scale = 1 / np.maximum(std, np.maximum(FLOAT32_RESOLUTION * abs(mean), 1e-37))
        # Nothing has been learned about an input that never varied, so it is ignored.
        return mean, scale * damping(zeros) * _has_varied(mean, std)

    def _span(self, name: str, frames: np.ndarray, valid: np.ndarray) -> float:
        """Of the values seen. A grid may declare 0 to 255, and hold codes of 0 to 10."""
        frames, key = frames if valid.all() else frames[valid], f"{name}_moments/span"
        self.state[key] = np.maximum(self.state[key], float(frames.max()) - float(frames.min()))
        return float(self.state[key])

    def _merge(self, name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Adds [rows, inputs] to the moments, and leaves `values` centred."""
        state, added = self.state, len(values)
        mean = values.sum(axis=0) / added
        values -= mean
        variance = np.einsum("ij,ij->j", values, values) / added
        count = state[f"{name}/count"] = state[f"{name}/count"] + added
        known = state[f"{name}/mean"], state[f"{name}/variance"]
        mean, variance = merged_moments(*known, mean, variance, added / count)
        state[f"{name}/mean"], state[f"{name}/variance"] = mean, variance
        return mean, np.sqrt(variance)

    def _note_falls(self, shown: np.ndarray, valid: np.ndarray) -> None:
        fell = self.state[f"{REALS}/fell"]
        if not fell.all():  # one environment tells enough
            seen = shown[valid[:, 0], 0]
            seen = seen if self._last is None else np.concatenate([self._last, seen])
            fell |= (seen[1:] < seen[:-1]).any(axis=0)
            self._last = seen[-1:]


def merged_moments(
    mean: Array, variance: Array, new_mean: Array, new_variance: Array, share: Array
) -> tuple[Array, Array]:
    """Of two groups, of which the new one is `share` of the whole (Chan et al., 1979)."""
    gap = new_mean - mean
    return mean + share * gap, (1 - share) * (variance + share * gap * gap) + share * new_variance


def damping(zeros: np.ndarray) -> np.ndarray | float:
    """An input that is mostly 0 is scaled by the size of its other values, so a flag reads as 1.

    At unit variance, each rare event would drown all the other inputs.
    """
    return np.sqrt((1 - zeros) / np.maximum(zeros, 1 - zeros)) if zeros.size else 1.0


def bulk_of(sample: np.ndarray) -> np.ndarray:
    """The mean and std of each row of `sample`, without its sentinels and with its tails cut.

    Ranks count distinct values, so that a value that is common hides no range that is rare.
    """
    values = np.sort(sample.astype(np.float64), axis=1)
    repeated = np.diff(values, axis=1, prepend=-np.inf) == 0
    distinct, count = np.sort(np.where(repeated, np.nan, values), axis=1), (~repeated).sum(axis=1)

    def at(ranks: np.ndarray) -> np.ndarray:
        return np.take_along_axis(distinct, ranks.astype(int)[:, None], axis=1)

    middle = at((count - 1) // 2)
    reach = np.sort(abs(distinct - middle), axis=1)
    beyond = count[:, None] - np.arange(1, reach.shape[1])
    few = beyond <= np.maximum(2, 2 * TAIL * count)[:, None]
    gaps = few & (reach[:, :-1] > 0) & (reach[:, 1:] > GAP * reach[:, :-1])
    edge = np.where(gaps, reach[:, :-1], np.inf).min(axis=1, keepdims=True)
    tail = np.floor(TAIL * count)
    cut, kept = np.clip(values, at(tail), at(count - 1 - tail)), abs(values - middle) <= edge
    return np.stack([cut.mean(axis=1, where=kept), cut.std(axis=1, where=kept)])


def _in_float64(rows: np.ndarray) -> np.ndarray:
    """A copy. NumPy is slow along short rows, so few inputs are laid out one after another."""
    return rows.astype(np.float64, order="F" if rows.shape[1] < 16 else "C")


def _has_varied(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    return std > 1e-12 * abs(mean)
