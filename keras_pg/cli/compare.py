from pathlib import Path

import tyro

from keras_pg.cli.flags import Flags, before_training, given_in, require_count
from keras_pg.errors import TrainingError, UsageError
from keras_pg.runs.folder import Run, read_config
from keras_pg.settings.layering import Layer, override, validate


def command(
    settings: Flags,
    algos: tuple[str, ...] = (),
    config: tyro.conf.UseAppendAction[tuple[tuple[Path, ...], ...]] = (),
    seeds: int = 5,
    jobs: int | None = None,
) -> None:
    """Run algorithms or settings files across seeds. Run it again to finish what was interrupted.

    Args:
        algos: The algorithms to compare.
        config: TOML files to compare; with --algos, each is run with each algorithm.
        seeds: How many seeds, counted from --seed.
        jobs: Runs at a time; by default one per core, as far as memory allows.
    """
    flags = given_in(settings)
    require_count("--seeds", seeds)
    layers = variants_of([file for files in config for file in files], algos, flags)

    from keras_pg.experiments.compare import compare, experiment_folder, on_one_grid, seed_folder
    from keras_pg.experiments.figures import comparison_figure, save_figure
    from keras_pg.experiments.jobs import plan_variant, taken_up
    from keras_pg.experiments.results import table
    from keras_pg.experiments.runners import how_to_go_on, open_runner
    from keras_pg.training.display import PlainConsole

    with before_training():
        plans = {label: plan_variant(layer) for label, layer in layers.items()}
    layers = {label or plans[label].config.algo_name: layer for label, layer in layers.items()}
    plans = dict(zip(layers, plans.values(), strict=True))
    first = next(iter(plans.values()))
    folder = experiment_folder(first, flags.get("run_dir"), "compare")
    for label, layer in layers.items():
        plans[label] = taken_up(plans[label], layer, seed_folder(folder, label, 0).parent)
    plans = on_one_grid(plans, [label for label in layers if "eval_every" in layers[label]])
    chosen = range(first.config.seed, first.config.seed + seeds)
    most = min(plan.runs_that_fit for plan in plans.values())
    with open_runner(folder, jobs, flags.get("cluster"), most) as runner:
        results = compare(plans, chosen, folder, runner)
    groups = {label: [Run(seed_folder(folder, label, seed)) for seed in chosen] for label in plans}
    PlainConsole().print(table(results))
    save_figure(comparison_figure(results, groups), folder / "results.png", "--run-dir")
    print(f"Wrote results.csv, runs.csv and results.png in {folder}")
    if failed := sum(result.failed for result in results):
        raise TrainingError(
            f"{failed} runs failed, as shown above and in runs.csv. Each counts as unsolved, with "
            f"the lowest return of any run. {how_to_go_on(folder)}"
        )


def variants_of(files: list[Path], algos: tuple[str, ...], flags: Layer) -> dict[str, Layer]:
    if algos and "algo" in flags:
        raise UsageError("--algo and --algos were both given. Keep --algos.")
    stems = [file.stem for file in files]
    names = stems if len(set(stems)) == len(stems) else [str(f.with_suffix("")) for f in files]
    bases = {name: read_config(file) for name, file in zip(names, files, strict=True)}
    choices = {algo: validate({"algo": algo}, lambda _: "--algos") for algo in algos}
    return {
        " ".join(filter(None, (name, algo))): override(base, flags, choice)
        for name, base in (bases or {"": {}}).items()
        for algo, choice in (choices or {"": {}}).items()
    }
