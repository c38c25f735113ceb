from pathlib import Path

from keras_pg.cli.output import writable


def command(
    paths: tuple[Path, ...], /, output: Path = Path("curves.png"), tag: str = "episode/return"
) -> None:
    """Draw learning curves, with a line for each seed.

    A single run whose environment has two observations also gets maps of its policy and V(s).

    Args:
        paths: Runs, or folders of runs.
        output: A .png, .svg, .pdf or .jpg file to write.
        tag: The column of metrics.csv to draw; any tag that was logged.
    """
    output = writable(output, "--output", (".png", ".svg", ".pdf", ".jpg"))

    from keras_pg.experiments.figures import save_figure
    from keras_pg.runs.plots.curves import curves_figure, find_runs, group_by_settings

    runs = find_runs(paths or [Path("logs")])
    figure = runs[0].plot(tag) if len(runs) == 1 else curves_figure(group_by_settings(runs), tag)
    save_figure(figure, output, "--output")
    print(f"Wrote {output}")
