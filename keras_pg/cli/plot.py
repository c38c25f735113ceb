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

    from keras_pg.experiments.curves import curves_figure, find_runs, group_by_settings
    from keras_pg.experiments.figures import can_map, run_figure, save_figure

    runs = find_runs(paths or [Path("logs")])
    if len(runs) == 1 and runs[0].saved_model.is_dir() and can_map(runs[0].policy()):
        figure = run_figure(runs[0], tag)
    else:
        figure = curves_figure(group_by_settings(runs), tag)
    save_figure(figure, output, "--output")
    print(f"Wrote {output}")
