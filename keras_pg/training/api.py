"""Training from Python."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from keras_pg.runs.folder import Run
from keras_pg.settings.config import Config
from keras_pg.settings.layering import Layer, merge, read_layer, validate
from keras_pg.training import launch as launching
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Interrupted, Patience, handling
from keras_pg.training.plan import make_plan


def train(
    env: str | Callable[..., Any] | None = None,
    *,
    config: Config | str | Path | None = None,
    resume: str | Path | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Run:
    """Trains, evaluates and exports. `settings` are `Config`'s, and override `config`."""
    given = validate(settings if env is None else {"env": env, **settings})
    return execute(prepare(given, config, resume), Display(quiet=quiet), Patience())


def prepare(
    given: Layer, config: Config | str | Path | None, resume: str | Path | None
) -> launching.Launch:
    if config is not None:
        lower = (
            config.given() if isinstance(config, Config) else read_layer(Path(config).expanduser())
        )
        given = merge(lower, given)
    return launching.start(make_plan(given)) if resume is None else launching.resume(resume, given)


def execute(launch: launching.Launch, display: Display, signals: Patience) -> Run:
    try:
        with handling(signals), closing(display):
            display.started(launch)
            # Imported last, so that a mistake is reported without waiting for TensorFlow.
            from keras_pg.training.loop import train_to_the_end

            train_to_the_end(launch, display, signals)
    finally:
        launch.lock.release()
    if signals.received:
        raise Interrupted(signals.received[0], f"The run had reached its end: {launch.run.path}")
    return launch.run
