"""The outer loop: iterate, log, evaluate, save; then export and score."""

import errno
import json
import math
import time
from contextlib import suppress
from importlib import metadata
from typing import Any

from keras_pg.backend import tf
from keras_pg.collection.evaluation import score
from keras_pg.errors import Diverged, TrainingError
from keras_pg.policy.inference import Policy
from keras_pg.runs import checkpoints
from keras_pg.runs.checkpoints import Checkpoint, Clock, exported_best
from keras_pg.runs.export import export
from keras_pg.runs.files import FORMAT_VERSION, write_text
from keras_pg.runs.video import short_clip
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Interrupted, Patience
from keras_pg.training.journal import Journal
from keras_pg.training.launch import Launch
from keras_pg.training.selection import Selection, player
from keras_pg.training.trainer import Trainer
from keras_pg.version import __version__

HISTOGRAMS_PER_RUN = 10
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Training:
    def __init__(
        self, launch: Launch, trainer: Trainer, display: Display, signals: Patience
    ) -> None:
        self.launch, self.run, self.config = launch, launch.run, launch.plan.config
        self.trainer, self.display, self.signals = trainer, display, signals
        resumed = launch.checkpoint
        if resumed:
            trainer.restore(resumed.state)
        self.clock = resumed.clock if resumed else Clock()
        # After a damaged checkpoint, the export may be from later than the one that is resumed.
        known = [best for best in (resumed and resumed.best, exported_best(self.run)) if best]
        best = max(known, key=lambda candidate: candidate.score, default=None)
        self.selection = Selection(trainer, launch.plan.eval_task, best)
        self.journal = Journal(self.run, self.config, trainer.steps)
        self.speed = 0.0

    @property
    def seconds(self) -> float:
        return self.clock.seconds + time.monotonic() - self.launch.started_at

    def complete(self) -> None:
        try:
            self.train()
        except Diverged:
            if best := self.selection.best:  # a copy from before the update went wrong
                export(best.policy, self.run.saved_model, {"step": best.step, "score": best.score})
            raise
        except Exception:
            with suppress(Exception):  # something else failed, so the weights are sound
                self.save_and_export()
            raise
        policy, step = self.save_and_export()
        self.trainer.close()  # some simulators allow one instance
        if self.signals.received and self.trainer.steps < self.config.steps:
            message = (
                f"Saved at step {self.trainer.steps:,}. Continue with:\n  {self.run.resume_command}"
            )
            raise Interrupted(self.signals.received[0], message)
        play = player(self.config, self.launch.plan.eval_task)
        summary = self.summary(score(play(policy, count=self.config.eval_episodes)), step)
        write_text(self.run.summary_file, json.dumps(summary, indent=2) + "\n")
        self.add_clip(policy, summary["length_mean"])
        self.display.finished(self.run, self.config, summary)

    def train(self) -> None:
        trainer, config = self.trainer, self.config
        deadline = time.monotonic() + (config.max_seconds or math.inf)
        first_iteration, saved_at = trainer.iterations, time.monotonic()
        if trainer.steps == 0:
            self.save()
        if trainer.steps < config.steps:
            self.run.summary_file.unlink(missing_ok=True)  # the run is unfinished again
        stopping = trainer.steps >= config.steps or bool(self.signals.received)
        while not stopping:
            before, began = trainer.steps, time.monotonic()
            metrics = trainer.iterate(deadline - began)
            now = time.monotonic()
            self.time_iteration(
                trainer.steps - before, now - began, trainer.iterations - first_iteration
            )
            self.journal.add(metrics, trainer.episodes, now - began)
            self.display.advanced(trainer.steps, metrics.get("episode/return"), self.speed)

            last = trainer.steps >= config.steps or now >= deadline
            stopping = last or bool(self.signals.received)
            saving = now - saved_at >= config.checkpoint_seconds
            self.record(before, last, flush=stopping or saving)
            if saving and not stopping:
                self.save()
                saved_at = time.monotonic()

    def record(self, before: int, last: bool, flush: bool) -> None:
        """Evaluates and logs by steps, never by the clock, so that a resumed run does the same."""
        steps, config = self.trainer.steps, self.config

        def due(interval: int | None) -> bool:
            return bool(interval and (last or steps // interval > before // interval))

        evaluation = self.selection.evaluate() if due(config.eval_every) else {}
        if evaluation or flush or due(self.journal.interval):
            self.journal.write(steps, evaluation | {"speed/seconds": self.seconds})
        if due(max(config.steps // HISTOGRAMS_PER_RUN, 1)):
            self.journal.events.histograms(steps, self.trainer.policy().weights)
        if evaluation:
            self.display.evaluated(steps, evaluation["evaluation/return"])

    def time_iteration(self, steps: int, seconds: float, count: int) -> None:
        if count > 1:  # the first one compiles
            earlier, timed_steps, timed_seconds = self.clock
            steps, seconds = timed_steps + steps, timed_seconds + seconds
            self.clock = Clock(earlier, steps, seconds)
        self.speed = steps / seconds

    def save(self) -> None:
        trainer, clock = self.trainer, self.clock._replace(seconds=self.seconds)
        settings, best = self.config.portable(), self.selection.best
        checkpoint = Checkpoint(
            trainer.steps, settings, trainer.state(), trainer.policy(), best, clock
        )
        checkpoints.save(self.run.checkpoints, checkpoint)

    def save_and_export(self) -> tuple[Policy, int]:
        with self.trainer.at_rest:
            self.save()
            policy, step, selection_score = self.selection.chosen()
        export(policy, self.run.saved_model, {"step": step, "score": selection_score})
        return policy, step

    def summary(self, scores: dict[str, Any], policy_step: int) -> dict[str, Any]:
        config, (_, timed_steps, timed_seconds) = self.config, self.clock
        libraries = ("keras", "gymnasium", "numpy")
        solved = None if config.solved_at is None else scores["return_mean"] >= config.solved_at
        return {
            "format_version": FORMAT_VERSION,
            "env": self.launch.plan.task.source.name,
            "algo": config.algo,
            "seed": config.seed,
            "backend": config.backend,
            "workers": config.workers,
            "steps": self.trainer.steps,
            "policy_step": policy_step,
            "seconds": self.seconds,
            "steps_per_second": timed_steps / timed_seconds if timed_seconds else self.speed,
            **scores,
            "solved_at": config.solved_at,
            "solved": solved,
            "versions": {"keras-pg": __version__, "tensorflow": tf.__version__}
            | {name: metadata.version(name) for name in libraries},
        }

    def add_clip(self, policy: Policy, length: float) -> None:
        task = self.launch.plan.eval_task
        if not self.config.video or "rgb_array" not in task.render_modes or self.signals.received:
            return
        try:
            gif = short_clip(policy, task, self.config.seed, length)
            self.journal.events.clip(self.trainer.steps, gif)
        except Exception as error:  # everything that matters is saved by now
            self.display.note(
                f"No clip for TensorBoard: rendering failed ({type(error).__name__})."
            )


def train_to_the_end(launch: Launch, display: Display, signals: Patience) -> None:
    try:
        with Trainer(launch.plan) as trainer:
            Training(launch, trainer, display, signals).complete()
    except OSError as error:
        if error.errno not in DISK_ERRORS:
            raise
        raise TrainingError(
            f"Cannot write to {launch.run.path}: {error.strerror}. The last checkpoint is whole. "
            f"Make room, then run: {launch.run.resume_command}"
        ) from None
