"""What a comparison found, as numbers, CSV files and a table."""

import csv
import io
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.table import Table

from keras_pg.experiments.statistics import bootstrap_interval, interquartile_mean
from keras_pg.runs.files import write_text
from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import read_rows
from keras_pg.training.display import number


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


def outcome_of(variant: str, seed: int, run: Run, solved_at: float | None) -> Outcome:
    summary = run.summary
    outcome = Outcome(variant, seed, summary["return_mean"], summary["steps"], summary["seconds"])
    if solved_at is None:
        return outcome
    if summary["return_mean"] < solved_at:
        return outcome._replace(solved=False)
    passes = (
        (row["step"], row["speed/seconds"])
        for row in read_rows(run.metrics_file)
        if row.get("evaluation/return", -float("inf")) >= solved_at
    )
    steps, seconds = next(passes, (summary["steps"], summary["seconds"]))
    return outcome._replace(solved=True, steps_to_solve=int(steps), seconds_to_solve=seconds)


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
            low, high = bootstrap_interval(returns) or (None, None)
            result = result._replace(
                iqm=float(interquartile_mean(returns)), iqm_low=low, iqm_high=high
            )
            result = result._replace(mean=statistics.fmean(returns), worst=min(returns))
        results.append(
            result._replace(
                solved_share=sum(bool(o.solved) for o in own) / len(own) if judged else None,
                steps_to_solve=_median([o.steps_to_solve for o in own]),
                seconds_to_solve=_median([o.seconds_to_solve for o in own]),
            )
        )
    return results


def write_tables(folder: Path, results: Sequence[Result], outcomes: Sequence[Outcome]) -> None:
    tables: dict[str, list[Sequence[Any]]] = {
        "results.csv": [Result._fields, *results],
        "runs.csv": [Outcome._fields, *outcomes],
    }
    for name, rows in tables.items():
        text = io.StringIO()
        csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
        write_text(folder / name, text.getvalue())


def table(results: Sequence[Result]) -> Table:
    shown = Table(box=None)
    shown.add_column("variant", overflow="fold")
    for heading in (
        "IQM",
        "95% interval",
        "solved",
        "steps to\nsolve",
        "seconds\nto solve",
        "failed",
    ):
        shown.add_column(heading, justify="right", overflow="fold")
    for r in results:
        low, high = r.iqm_low, r.iqm_high
        shown.add_row(
            r.variant,
            "-" if r.iqm is None else number(r.iqm),
            "-" if low is None or high is None else f"{number(low)} to {number(high)}",
            "-" if r.solved_share is None else f"{r.solved_share:.0%}",
            "-" if r.steps_to_solve is None else f"{r.steps_to_solve:,.0f}",
            "-" if r.seconds_to_solve is None else f"{r.seconds_to_solve:.0f}",
            f"{r.failed} of {r.runs}",
        )
    return shown


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
