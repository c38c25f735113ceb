"""`Trainer.save`: an ordinary run folder, from a loop of the user's."""

import dataclasses
from pathlib import Path

from keras_pg.errors import UsageError
from keras_pg.runs.folder import Run
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Patience
from keras_pg.training.launch import reopen, start
from keras_pg.training.loop import Loop
from keras_pg.training.trainer import Trainer


def save_as_run(trainer: Trainer, path: Path) -> Run:
    """A folder that this trainer has written before is brought up to date."""
    if trainer.steps == 0 and not trainer.config.start_from:
        raise UsageError("This trainer has learned nothing yet. Call trainer.iterate() first.")
    history, path = trainer.history, (trainer.plan.home / path.expanduser()).resolve()
    changes = {"run_dir": path, "steps": int(trainer.schedule.total_steps)}
    plan = dataclasses.replace(trainer.plan, config=trainer.config.model_copy(update=changes))
    is_ours = path in history.folders and Run(path).config_file.is_file()
    launch = reopen(Run(path), plan) if is_ours else start(plan)
    try:
        history.folders.add(path)
        written = launch.checkpoint.steps if launch.checkpoint else 0
        launch = dataclasses.replace(launch, checkpoint=None, started_at=history.began)
        loop = Loop(launch, trainer, Display(quiet=True), Patience(), ())
        for step, row in history.rows():
            if step > written:
                loop.journal.write(step, row)
        loop.stopwatch.speed = history.speed
        exported = loop.save_and_export()
        assert exported
        trainer.make_way()
        loop.conclude(*exported)
    finally:
        launch.lock.release()
    return launch.run
