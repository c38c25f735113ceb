"""Training from Python."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from keras_pg.collection.pools.workers import starting_early
from keras_pg.errors import reporting_files
from keras_pg.runs.folder import Run, read_config
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, override, validate
from keras_pg.training import launch as launching
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Interrupted, Patience, handling
from keras_pg.training.plan import make_plan


def train(
    env: Any = None,
    *,
    config: Config | str | Path | None = None,
    resume: str | Path | Run | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains, evaluates and exports. `settings` are `Config`'s, and override `config`.

    `env` is a name, an environment, or a class or function that makes one.
    """
    given = validate(settings if env is None else {"env": env, **settings})
    with reporting_files():
        return execute(prepare(given, config, resume), Display(quiet=quiet), Patience(quiet=quiet))


def prepare(
    given: Layer,
    config: Config | str | Path | None,
    resume: str | Path | Run | None,
    defaults: Layer | None = None,
) -> launching.Launch:
    """`defaults` are for a new run only."""
    if config is not None:
        lower = config.given() if isinstance(config, Config) else read_config(Path(config))
        given = override(lower, given)
    if resume is not None:
        return launching.resume(resume, given)
    return launching.start(make_plan((defaults or {}) | given))


def execute(
    launch: launching.Launch,
    display: Display,
    signals: Patience,
    hooks: Sequence[Any] = (),
    *,
    own_process: bool = False,
) -> Run:
    config = launch.plan.config
    workers = starting_early(0 if config.cluster else config.workers, launch.plan.task)
    try:
        with handling(signals), closing(display), workers:
            display.started(launch)
            # Imported last, so that a mistake is reported without waiting for TensorFlow.
            from keras_pg import backend

            if own_process:
                backend.take_over(config.device)
            from keras_pg.training.loop import train_to_the_end

            train_to_the_end(launch, display, signals, hooks)
    finally:
        launch.lock.release()
    if signals.received:
        raise Interrupted(signals.received[0], f"The run had reached its end: {launch.run.path}")
    return launch.run
