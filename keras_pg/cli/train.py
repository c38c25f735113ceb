import os
from pathlib import Path

from keras_pg.cli.flags import Settings, before_training, given
from keras_pg.training.interrupts import Patience


def command(settings: Settings, config: Path | None = None, resume: Path | None = None) -> None:
    """Train a policy, evaluate it and export it.

    Args:
        config: A TOML file of settings, keyed by the flags' names with underscores.
        resume: A run's folder to continue, to a larger total if --steps gives one.
    """
    flags = given(**vars(settings))

    from keras_pg.training.api import execute, prepare
    from keras_pg.training.display import Display

    with before_training():
        launch = prepare(flags, config, resume)
    display = Display()

    def leave_at_once() -> None:
        display.close()
        os._exit(130)

    execute(launch, display, Patience(leave_at_once))
