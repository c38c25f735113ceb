"""What a comparison found, as numbers, CSV files and a table."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Group
from rich.table import Table

from keras_pg.errors import writing_to
from keras_pg.experiments.statistics import interquartile_interval, interquartile_mean
from keras_pg.runs import spreadsheet
from keras_pg.runs.files import write_text
from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import SCORE, Row, read_rows
from keras_pg.training.report import number


class Outcome(NamedTuple):
    """One run."""

    variant: str
    seed: int
    return_mean: float | None = None
    steps: int | None = None
    seconds: float | None = None
    solved: bool | None = None
    steps_to_solve: float | None = None
    seconds_to_solve: float | None = None
    error: str | None = None
    step_budget: int | None = None
    cut_episodes: int | None = None
    policy_step: int | None = None
    last_return: float | None = None
    info: Mapping[str, float] = {}  # by tag; each becomes a column


class Result(NamedTuple):
    """One variant, over its seeds."""

    variant: str
    runs: int
    failed: int
    iqm: float | None = None
    iqm_low: float | None = None
    iqm_high: float | None = None
    mean: float | None = None
    worst: float | None = None
    solved_share: float | None = None
    steps_to_solve: float | None = None  # medians over the runs that solved it
    seconds_to_solve: float | None = None
    step_budget: int | None = None
    steps: int | None = None  # the fewest that a run took
    cut_episodes: int | None = None
    policy_step: int | None = None  # these two are of the run that ended worst
    last_return: float | None = None
    returns: tuple[float, ...] = ()  # of the runs that finished; not a column
    info: Mapping[str, float] = {}


def outcome_of(variant: str, seed: int, run: Run, solved_at: float | None, grid: int) -> Outcome:
    """Solving is timed by the evaluations that fall on `grid`, which all runs can share."""
    summary = run.summary
    evaluations = [row for row in read_rows(run.metrics_file) if SCORE in row]
    outcome = Outcome(
        variant,
        seed,
        summary["return_mean"],
        summary["steps"],
        summary["seconds"],
        cut_episodes=summary["cut_episodes"],
        policy_step=summary["policy_step"],
        last_return=summary.get("last_return", evaluations[-1][SCORE] if evaluations else None),
        info={
            f"info/{key}/{name}": value
            for key, facts in summary.get("info", {}).items()
            for name, value in facts.items()
        },
    )
    if solved_at is None:
        return outcome
    if summary["return_mean"] < solved_at:
        return outcome._replace(solved=False)
    if not evaluations:
        return outcome._replace(solved=True)
    passes = (
        (row["step"], row.get("speed/seconds"))
        for row in _on_grid(evaluations, grid)
        if row[SCORE] >= solved_at
    )
    steps, seconds = next(passes, (summary["steps"], summary["seconds"]))
    return outcome._replace(solved=True, steps_to_solve=int(steps), seconds_to_solve=seconds)


def _on_grid(evaluations: list[Row], grid: int) -> list[Row]:
    """The first evaluation at or after each multiple of `grid`."""
    before = [0.0, *(row["step"] for row in evaluations)]
    pairs = zip(before, evaluations, strict=False)
    return [row for earlier, row in pairs if row["step"] // grid > earlier // grid]


def summarise(outcomes: Sequence[Outcome]) -> list[Result]:
    """A failed run counts as unsolved, with the lowest return of any run in the comparison."""
    lowest = min((o.return_mean for o in outcomes if o.return_mean is not None), default=0.0)
    judged = any(outcome.solved is not None for outcome in outcomes)
    results = []
    for variant in dict.fromkeys(outcome.variant for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.variant == variant]
        result = Result(variant, len(own), failed=sum(o.error is not None for o in own))
        if result.failed < result.runs:
            returns = [lowest if o.return_mean is None else o.return_mean for o in own]
            low, high = interquartile_interval(returns) or (None, None)
            result = result._replace(iqm=interquartile_mean(returns), iqm_low=low, iqm_high=high)
            result = result._replace(mean=statistics.fmean(returns), worst=min(returns))
            result = _with_endings(result, [o for o in own if o.error is None])
        results.append(
            result._replace(
                step_budget=own[0].step_budget,
                solved_share=sum(bool(o.solved) for o in own) / len(own) if judged else None,
                steps_to_solve=_median([o.steps_to_solve for o in own]),
                seconds_to_solve=_median([o.seconds_to_solve for o in own]),
            )
        )
    return results


def _with_endings(result: Result, finished: Sequence[Outcome]) -> Result:
    """An average would hide the one seed that collapsed, so the worst ending is given."""
    worst = min(finished, key=lambda o: (o.last_return is None, o.last_return or 0))
    return result._replace(
        steps=min(o.steps or 0 for o in finished),
        cut_episodes=sum(o.cut_episodes or 0 for o in finished),
        policy_step=worst.policy_step,
        last_return=worst.last_return,
        info={
            tag: statistics.fmean(o.info[tag] for o in finished if tag in o.info)
            for tag in _info_tags(finished)
        },
        returns=tuple(o.return_mean for o in finished if o.return_mean is not None),
    )


def write_tables(folder: Path, results: Sequence[Result], outcomes: Sequence[Outcome]) -> None:
    tables: dict[str, Sequence[Any]] = {"results.csv": results, "runs.csv": outcomes}
    for name, records in tables.items():
        fields, tags = (
            [f for f in records[0]._fields if f not in ("returns", "info")],
            _info_tags(records),
        )
        rows = [[*fields, *tags]]
        rows += [[*(getattr(r, f) for f in fields), *map(r.info.get, tags)] for r in records]
        with writing_to(folder / name):
            write_text(folder / name, "".join(map(spreadsheet.line, rows)))


def table(results: Sequence[Result]) -> Group:
    """In parts, each of which fits a narrow terminal."""
    scores = _table(
        results,
        {
            "IQM": lambda r: _shown(r.iqm),
            "95% interval": _interval,
            "solved": lambda r: "-" if r.solved_share is None else f"{r.solved_share:.0%}",
            "worst last\nscore": lambda r: _shown(r.last_return),
            "its policy\nfrom step": lambda r: _count(r.policy_step),
        },
    )
    costs = _table(
        results,
        {
            "step\nbudget": _budget,
            "steps to\nsolve": lambda r: _count(r.steps_to_solve),
            "seconds\nto solve": lambda r: _count(r.seconds_to_solve),
            "cut\nepisodes": lambda r: _count(r.cut_episodes),
            "failed": lambda r: f"{r.failed} of {r.runs}",
        },
    )
    parts: list[Any] = [scores, "", costs]
    for key in dict.fromkeys(tag.rpartition("/")[0] for tag in _info_tags(results)):
        tags = (f"{key}/{name}" for name in ("mean", "sum", "last"))
        parts += ["", _table(results, {tag: partial(_logged, tag) for tag in tags})]
    return Group(*parts)


def _info_tags(records: Sequence[Outcome | Result]) -> list[str]:
    return list(dict.fromkeys(tag for record in records for tag in record.info))


def _logged(tag: str, result: Result) -> str:
    return _shown(result.info.get(tag))


def _table(results: Sequence[Result], columns: dict[str, Callable[[Result], str]]) -> Table:
    shown = Table(box=None)
    shown.add_column("variant", overflow="fold")
    for heading in columns:
        shown.add_column(heading, justify="right", overflow="fold")
    for result in results:
        shown.add_row(result.variant, *(cell(result) for cell in columns.values()))
    return shown


def _shown(value: float | None) -> str:
    return "-" if value is None else number(value)


def _count(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def _interval(result: Result) -> str:
    low, high = result.iqm_low, result.iqm_high
    return "-" if low is None else f"{_shown(low)} to {_shown(high)}"


def _budget(result: Result) -> str:
    stopped_early = result.steps is not None and result.steps < (result.step_budget or 0)
    return (f"{_count(result.steps)} of " if stopped_early else "") + _count(result.step_budget)


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None
