"""Learning curves, with a line for each seed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from keras_pg.errors import UsageError, did_you_mean
from keras_pg.runs import metrics
from keras_pg.runs.folder import Run, open_run
from keras_pg.runs.plots.scales import Curve, fit_steps, fit_values
from keras_pg.settings.config import names_of
from keras_pg.settings.traits import Is

# Runs that differ only in these are seeds of one another.
INCIDENTAL = {"seed", *names_of(Is.ADJUSTABLE)} - {"steps", "max_seconds", "keep"}
INCIDENTAL -= {"callback", "stop_at"}


def find_runs(paths: Sequence[Path]) -> list[Run]:
    folders: list[Path] = []
    for path in paths:
        files = sorted(path.expanduser().rglob("metrics.csv"))
        inside = [file.parent.resolve() for file in files if Run(file.parent).config_file.is_file()]
        if not inside:
            raise UsageError(
                f"There is no run in {path}. Name a run's folder, or one that holds runs."
            )
        folders += inside
    return [open_run(folder) for folder in dict.fromkeys(folders)]


def group_by_settings(runs: Sequence[Run]) -> dict[str, dict[str, list[Run]]]:
    """For each environment, the runs that differ only in their seed, under a label."""
    alike: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        alike[json.dumps(_identity(run), sort_keys=True)].append(run)
    names = {key: (json.loads(key)["env"], json.loads(key)["algo"]) for key in alike}
    repeats = Counter(names.values())
    panels: defaultdict[str, dict[str, list[Run]]] = defaultdict(dict)
    for key, members in alike.items():
        (env, label), path = names[key], members[0].path
        if repeats[env, label] > 1:
            label = f"{path.parent.name}/{path.name}" if len(members) == 1 else path.parent.name
        panel = panels[env.rpartition(":")[2]]
        panel[str(path) if label in panel else label] = members
    return panels


def _identity(run: Run) -> dict[str, object]:
    summary = run.summary if run.summary_file.is_file() else {}
    settings = {name: value for name, value in run.settings().items() if name not in INCIDENTAL}
    # A Python function's name proves nothing: every lambda has the same one.
    proof = summary.get("fingerprint") or settings.get("env") or str(run.path)
    return {
        "env": summary.get("env", run.path.parent.name),
        "algo": "run",
        **settings,
        "proof": proof,
    }


def colour(index: int) -> str:
    return f"C{index}"


def draw_curves(axes: Axes, groups: Mapping[str, Sequence[Run]], tag: str) -> int:
    """Draws every seed, and the median of three or more. Gives the number of groups drawn."""
    lines, labels, drawn = [], [], []
    for index, (label, runs) in enumerate(groups.items()):
        curves = [curve for run in runs if (curve := _curve(run, tag)).steps.size]
        if curves:
            lines.append(_draw_group(axes, curves, colour(index)))
            seeds = f"{len(curves)} seeds" + (", median in bold" if len(curves) > 2 else "")
            labels.append(f"{label} ({seeds})" if len(curves) > 1 else label)
            drawn += [(curve, colour(index)) for curve in curves]
    axes.set_ylabel(tag, parse_math=False)
    axes.grid(alpha=0.3)
    if drawn:
        fit_steps(axes, [curve for curve, _ in drawn])
        fit_values(axes, drawn)
        for text in axes.legend(lines, labels, fontsize="small").get_texts():
            text.set_parse_math(False)
    return len(lines)


def _curve(run: Run, tag: str) -> Curve:
    steps, values = map(np.array, metrics.curve(metrics.read_rows(run.metrics_file), tag))
    return Curve(steps[np.isfinite(values)], values[np.isfinite(values)])


def _draw_group(axes: Axes, curves: Sequence[Curve], colour: str) -> Line2D:
    width, alpha = (0.8, 0.55) if len(curves) > 2 else (1.5, 1.0)
    for curve in curves:
        marker = "o" if curve.steps[0] == curve.steps[-1] else ""
        [line] = axes.plot(*curve, color=colour, lw=width, alpha=alpha, marker=marker)
    if len(curves) > 2:
        grid = np.unique(np.concatenate([curve.steps for curve in curves]))
        # A seed that stopped early drops out from there on.
        seeds = [np.interp(grid, *curve, left=np.nan, right=np.nan) for curve in curves]
        [line] = axes.plot(grid, np.nanmedian(seeds, axis=0), color=colour, lw=2.2)
    return line


def require_logged(runs: Iterable[Run], tag: str) -> None:
    logged: dict[str, float] = {}
    for run in runs:
        for row in metrics.read_rows(run.metrics_file):
            logged |= row
        if tag in logged:
            return
    tags = [name for name in logged if name != "step"]
    if not tags:
        raise UsageError(f"There is nothing to draw: {run.metrics_file} holds no rows.")
    raise UsageError(
        f"--tag cannot be {tag!r}: none of these runs has logged it.{did_you_mean(tag, tags)} "
        f"They have {', '.join(tags)}."
    )


def curves_figure(panels: Mapping[str, Mapping[str, Sequence[Run]]], tag: str) -> Figure:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure, drawn = Figure(figsize=(6.4 * columns, 4 * rows), layout="constrained"), 0
    for index, (title, groups) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        drawn += draw_curves(axes, groups, tag)
        axes.set_title(title, parse_math=False)
    if not drawn:
        groups_of_runs = (runs for groups in panels.values() for runs in groups.values())
        require_logged((run for runs in groups_of_runs for run in runs), tag)
    return figure
