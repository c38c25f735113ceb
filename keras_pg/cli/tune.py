from pathlib import Path

from keras_pg.cli.flags import Flags, before_training, given_in, require_count
from keras_pg.errors import UsageError, command_line
from keras_pg.runs.folder import read_config
from keras_pg.settings.layering import override


def command(
    settings: Flags,
    trials: int = 30,
    space: Path | None = None,
    config: Path | None = None,
    confirm_seeds: int = 3,
    jobs: int | None = None,
) -> None:
    """Search for better settings, and write best.toml. Settings that you give stay fixed.

    Args:
        trials: Trials in all; run the command again to finish them, or with more to add some.
        space: A TOML file of ranges and choices that override the algorithm's own.
        config: A TOML file of settings that stay fixed.
        confirm_seeds: Fresh seeds on which the three leaders meet the defaults.
        jobs: Runs at a time; by default one per core, as far as memory allows.
    """
    layers = read_config(config) if config else {}, given_in(settings)
    fixed, named = override(*layers), {name for layer in layers for name in layer}
    named &= set(fixed)
    require_count("--trials", trials)
    require_count("--confirm-seeds", confirm_seeds)

    from keras_pg.experiments.compare import experiment_folder
    from keras_pg.experiments.jobs import plan_variant, taken_up
    from keras_pg.experiments.results import table
    from keras_pg.experiments.runners import open_runner
    from keras_pg.experiments.search_space import default_space, read_space
    from keras_pg.experiments.tune import Base, confirm, search
    from keras_pg.runs.lock import lock
    from keras_pg.training.display import PlainConsole

    overrides = read_space(space.expanduser()) if space else {}
    with before_training():
        plan = plan_variant({"seed": 100} | fixed)  # leaves the low seeds fresh for `train`
    folder = experiment_folder(plan, fixed.get("run_dir"), "tune")
    plan = taken_up(plan, fixed, folder / "confirm" / "defaults")
    free = {k: v for k, v in (default_space(plan) | overrides).items() if k not in named}
    if not free:
        raise UsageError(
            "Every setting in the space is fixed. Give fewer, or add some with --space."
        )
    base = Base(plan, named)
    held = lock(folder)  # a second command would take this one's trials for abandoned
    try:
        with open_runner(folder, jobs, fixed.get("cluster"), plan.runs_that_fit) as runner:
            leaders = search(base, free, trials, folder, runner, print)
            winner, results = confirm(base, leaders, confirm_seeds, folder, runner, print)
    finally:
        held.release()
    PlainConsole().print(table(results))
    train = command_line("keras-pg", "train", "--config", folder / "best.toml")
    print(f"The best on fresh seeds: {winner}. Train with:\n  {train}")
