"""One file holds all of a run's state. The newest two are kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_pg.errors import UsageError
from keras_pg.policy.inference import Arrays, Policy
from keras_pg.runs import migrations
from keras_pg.runs.files import Damaged, keep_aside, read_archive, write_archive

KEPT = 2


class Scored(NamedTuple):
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
    best: Scored | None
    clock: Clock
    last: tuple[float, int] | None = None  # the latest evaluation's score and step
    evaluated_at: int = 0
    calls: Sequence[Any] = ()  # what `trainer.call` has asked of the environments


def save(folder: Path, checkpoint: Checkpoint) -> None:
    best = checkpoint.best
    groups = {"state": checkpoint.state, "policy": checkpoint.policy.to_arrays()}
    facts = {"steps": checkpoint.steps, "settings": checkpoint.settings, "clock": checkpoint.clock}
    facts |= {"last": checkpoint.last, "evaluated_at": checkpoint.evaluated_at}
    facts |= {"calls": checkpoint.calls}
    if best:
        groups["best"] = best.policy.to_arrays()
        facts["best"] = best.score, best.step
    arrays = {
        f"{group}/{name}": a for group, members in groups.items() for name, a in members.items()
    }
    folder.mkdir(exist_ok=True)
    written = folder / f"step-{checkpoint.steps:012d}.npz"
    write_archive(written, arrays, facts)
    earlier = [path for path in _newest_first(folder) if path <= written]
    for path in set(_newest_first(folder)) - set(earlier):
        keep_aside(path.rename(path.with_name(f"damaged-{path.name}")), f"{path} cannot be read.")
    for path in earlier[KEPT:]:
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


def policy_from(arrays: Arrays, facts: dict[str, Any]) -> Policy:
    return Policy.from_arrays(migrations.policy(arrays, facts["format_version"]))


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.npz"), reverse=True)


def _load(path: Path) -> Checkpoint:
    arrays, facts = read_archive(path)

    def group(prefix: str) -> Arrays:
        return {
            name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
        }

    try:
        best = (
            Scored(policy_from(group("best/"), facts), *facts["best"]) if "best" in facts else None
        )
        state = migrations.state(group("state/"), facts["format_version"])
        return Checkpoint(
            *(facts["steps"], migrations.settings(facts["settings"]), state),
            *(policy_from(group("policy/"), facts), best, Clock(*facts["clock"])),
            *(facts.get("last"), facts.get("evaluated_at", facts["steps"]), facts.get("calls", ())),
        )
    except (KeyError, TypeError) as error:
        raise Damaged(f"{path} holds no whole checkpoint ({error!r}).") from None
