"""Learning curves, with a band across seeds."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from keras_pg.errors import UsageError, did_you_mean
from keras_pg.experiments.statistics import interquartile_mean
from keras_pg.runs import metrics
from keras_pg.runs.folder import Run, open_run

POINTS = 1000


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
    """A run made from a Python function names it only in its summary and its default folder."""
    name = run.summary["env"] if run.summary_file.is_file() else run.path.parent.name
    return {"env": name, **run.settings(), "seed": 0}


def draw_curves(axes: Axes, groups: Mapping[str, Sequence[Run]], tag: str) -> int:
    """Each group's interquartile mean, within its seeds' lowest and highest. Gives the count."""
    if tag not in metrics.TAGS:
        hint = did_you_mean(tag, metrics.TAGS)
        raise UsageError(
            f"--tag cannot be {tag!r}: expected one of {', '.join(metrics.TAGS)}.{hint}"
        )
    lines, labels = [], []
    for label, runs in groups.items():
        curves = [metrics.curve(metrics.read_rows(run.metrics_file), tag) for run in runs]
        if not (curves := [(steps, values) for steps, values in curves if steps]):
            continue
        grid = np.linspace(min(c[0][0] for c in curves), max(c[0][-1] for c in curves), POINTS)
        seeds = np.array([np.interp(grid, *curve, left=np.nan, right=np.nan) for curve in curves])
        covered = ~np.isnan(seeds).all(axis=0)  # a seed that stopped early drops out from there on
        grid, seeds = grid[covered], seeds[:, covered]
        middle = [interquartile_mean(column[~np.isnan(column)]) for column in seeds.T]
        [line] = axes.plot(grid, middle, marker="o" if grid[0] == grid[-1] else "")
        lowest, highest = np.nanmin(seeds, axis=0), np.nanmax(seeds, axis=0)
        axes.fill_between(grid, lowest, highest, color=line.get_color(), alpha=0.15, lw=0)
        lines.append(line)
        labels.append(f"{label} ({len(curves)} seeds)" if len(curves) > 1 else label)
    if lines:
        for text in axes.legend(lines, labels, fontsize="small").get_texts():
            text.set_parse_math(False)
    axes.set(xlabel="environment steps", ylabel=tag)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
    return len(lines)


def curves_figure(panels: Mapping[str, Mapping[str, Sequence[Run]]], tag: str) -> Figure:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure, drawn = Figure(figsize=(6.4 * columns, 4 * rows), layout="constrained"), 0
    for index, (title, groups) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        drawn += draw_curves(axes, groups, tag)
        axes.set_title(title, parse_math=False)
    if not drawn:
        raise UsageError(f"None of these runs has logged {tag}. Try --tag evaluation/return.")
    return figure
