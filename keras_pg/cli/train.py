import os
import sys
from pathlib import Path

from keras_pg.cli.flags import Flags, before_training, given_in
from keras_pg.training.interrupts import Patience

THREADS = 2  # more only slow networks this small down


def command(settings: Flags, config: Path | None = None, resume: Path | None = None) -> None:
    """Train a policy, evaluate it and export it.

    Args:
        config: A TOML file of settings, keyed by the flags' names with underscores.
        resume: A run's folder to continue, to a larger total if --steps gives one.
    """
    flags = given_in(settings)

    from keras_pg.training.api import execute, prepare
    from keras_pg.training.display import Display

    with before_training():
        launch = prepare(flags, config, resume, {"threads": THREADS})
    display = Display()

    def leave_at_once(reason: BaseException) -> None:
        display.close()
        print(reason, file=sys.stderr, flush=True)
        os._exit(getattr(reason, "exit_status", 1))

    execute(launch, display, Patience(leave_at_once), own_process=True)
