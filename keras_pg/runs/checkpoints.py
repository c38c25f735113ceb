"""One file holds all of a run's state. The newest two are kept."""

from pathlib import Path
from typing import Any, NamedTuple

from keras_pg.errors import UsageError
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.runs.files import Damaged, read_archive, write_archive
from keras_pg.runs.folder import NUMPY_POLICY, Run

KEPT = 2


class Best(NamedTuple):
    policy: Policy
    score: float
    step: int


class Clock(NamedTuple):
    """Totals over every command that worked on the run."""

    seconds: float = 0.0
    timed_steps: int = 0  # of the iterations that did not compile
    timed_seconds: float = 0.0


class Checkpoint(NamedTuple):
    steps: int
    settings: dict[str, Any]
    state: Arrays
    policy: Policy  # the current one, with the spaces that it was made for
    best: Best | None
    clock: Clock


def save(folder: Path, checkpoint: Checkpoint) -> None:
    best = checkpoint.best
    groups = {"state": checkpoint.state, "policy": checkpoint.policy.to_arrays()}
    facts = {"steps": checkpoint.steps, "settings": checkpoint.settings, "clock": checkpoint.clock}
    if best:
        groups["best"] = best.policy.to_arrays()
        facts["best"] = best.score, best.step
    arrays = {
        f"{group}/{name}": a for group, members in groups.items() for name, a in members.items()
    }
    folder.mkdir(exist_ok=True)
    written = folder / f"step-{checkpoint.steps:012d}.npz"
    write_archive(written, arrays, facts)
    # Any with more steps than this one were damaged, and have been passed over.
    kept = [path for path in _newest_first(folder) if path <= written][:KEPT]
    for path in set(_newest_first(folder)) - set(kept):
        path.unlink()


def load_latest(folder: Path) -> tuple[Checkpoint | None, list[str]]:
    """The newest whole checkpoint, if one was ever written, and a note on each damaged one."""
    damage: list[str] = []
    for path in _newest_first(folder):
        try:
            return _load(path), [f"{problem} Using {path.name} instead." for problem in damage]
        except Damaged as error:
            damage.append(str(error))
    if damage:
        raise UsageError(
            f"{' '.join(damage)} No whole checkpoint is left. Restore one from a copy."
        )
    return None, []


def exported_best(run: Run) -> Best | None:
    """The exported policy, if there is a whole one and an evaluation chose it."""
    try:
        arrays, facts = read_archive(run.saved_model / NUMPY_POLICY)
    except Damaged:
        return None
    if facts["score"] is None:
        return None
    return Best(Policy.from_arrays(arrays), facts["score"], facts["step"])


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.npz"), reverse=True)


def _load(path: Path) -> Checkpoint:
    arrays, facts = read_archive(path)

    def group(prefix: str) -> Arrays:
        return {
            name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
        }

    best = Best(Policy.from_arrays(group("best/")), *facts["best"]) if "best" in facts else None
    policy, clock = Policy.from_arrays(group("policy/")), Clock(*facts["clock"])
    return Checkpoint(facts["steps"], facts["settings"], group("state/"), policy, best, clock)
