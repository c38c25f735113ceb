"""The outer loop: iterate, and call each hook. Then export and score."""

import errno
import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from keras_pg.collection.calls import calls_from
from keras_pg.collection.pools.processes import can_start_processes
from keras_pg.errors import Diverged, TrainingError, UsageError
from keras_pg.policy.inference import Policy
from keras_pg.runs import checkpoints
from keras_pg.runs.checkpoints import Checkpoint, Clock
from keras_pg.runs.export import export
from keras_pg.runs.files import write_text
from keras_pg.runs.metrics import read_rows
from keras_pg.runs.video import Studio
from keras_pg.training.callbacks import load_callbacks
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Abandoned, Interrupted, Patience
from keras_pg.training.journal import Journal
from keras_pg.training.launch import Launch
from keras_pg.training.selection import Selection
from keras_pg.training.stopwatch import Stopwatch
from keras_pg.training.trainer import Trainer
from keras_pg.training.verdict import summarise
from keras_pg.training.watchdog import Watchdog

Hook = Callable[[Trainer, dict[str, float]], None]  # may add to the metrics, or stop the trainer

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Loop:
    def __init__(
        self,
        launch: Launch,
        trainer: Trainer,
        display: Display,
        signals: Patience,
        extra: Sequence[Hook],
    ) -> None:
        self.launch, self.run, self.config = launch, launch.run, trainer.config
        self.settings = self.config.portable() | {"steps": launch.plan.config.steps}
        self.trainer, self.display, self.signals = trainer, display, signals
        self.selection = Selection(trainer, display.evaluating)
        if resumed := launch.checkpoint:
            trainer.restore(resumed.state)
            self.selection.best, self.selection.last = resumed.best, resumed.last
            self.selection.looked_at = resumed.evaluated_at
            calls, lost = calls_from(resumed.calls)
            if lost and not self.config.callback:
                raise UsageError(
                    f"This run's environments were changed by trainer.call({lost[0]!r}), with "
                    "arguments that a file cannot hold. Resume with a callback that does so again."
                )
            if calls:
                trainer.repeat(calls)
        self.stopwatch = Stopwatch(resumed.clock if resumed else Clock(), launch.started_at)
        self.journal = Journal(self.run, trainer, self.stopwatch)
        self.saved_at = time.monotonic()
        evaluation: list[Hook] = [self.save_before_evaluation, self.selection, self.stop_if_reached]
        # Evaluation comes again after the extra hooks, in case one of them stopped the trainer.
        records: list[Hook] = [self.journal, self.save_when_due, self.show]
        self.hooks = [*evaluation, *extra, *evaluation, *records]

    def train(self) -> None:
        trainer, config = self.trainer, self.config
        deadline = time.monotonic() + (config.max_seconds or math.inf)
        while not (trainer.stopping or self.signals.received):
            before, began = trainer.steps, time.monotonic()
            metrics = trainer.iterate(deadline - began)
            now = time.monotonic()
            self.stopwatch.lap(trainer.steps - before, now - began)
            trainer.out_of_time = now >= deadline and trainer.steps < config.steps
            if trainer.steps >= config.steps or trainer.out_of_time:
                trainer.stop()
            for hook in self.hooks if trainer.steps else ():
                hook(trainer, metrics)

    def complete(self) -> None:
        try:
            self.pick_up()
            self.train()
        except Diverged:
            if best := self.selection.best:  # a copy from before the update went wrong
                export(best.policy, self.run.saved_model, {"step": best.step, "score": best.score})
            raise
        except (Exception, Abandoned):
            with suppress(Exception):  # something else failed, so the weights are sound
                self.save_and_export()
            raise
        exported = self.save_and_export()
        with self.trainer.waiting(0):
            self.trainer.close()  # some simulators allow one instance
        if self.signals.received and not self.trainer.stopping:
            raise Interrupted(self.signals.received[0], self.how_to_go_on())
        if exported is None:
            raise TrainingError(
                f"--max-seconds ran out before the first {self.config.num_envs} whole episodes had "
                "ended, so nothing was learned or exported. Give more time or fewer --num-envs, or "
                "use --algo ppo, which learns from unfinished episodes."
            )
        self.conclude(*exported)

    def conclude(self, policy: Policy, step: int) -> None:
        length = self.selection.lengths.get(step)
        with self.studio(policy) as studio:
            # A user's simulator may not bear a second instance while this one is scored.
            if studio and length and self.launch.plan.eval_task.source.is_plain_stock:
                studio.begin(length)
            summary = summarise(
                self.trainer, self.run, policy, step, self.selection, self.stopwatch, self.display
            )
            write_text(self.run.summary_file, json.dumps(summary, indent=2) + "\n")
            if studio and not self.signals.received:
                self.add_clip(studio, summary["length_mean"])
        self.display.finished(self.run, self.config, summary, policy.blueprint)

    def pick_up(self) -> None:
        """Brings a new or resumed run to where the next iteration can begin."""
        trainer, selection, resumed = self.trainer, self.selection, self.launch.checkpoint
        trainer.stopping = trainer.steps >= self.config.steps
        if not trainer.stopping:
            self.run.summary_file.unlink(missing_ok=True)  # the run is unfinished again
        if trainer.steps == 0:
            self.save()
        # A fine-tuning's source may well be better than what the first updates make of it.
        inherits = trainer.steps == 0 and self.launch.plan.origin
        if (resumed or inherits) and self.config.eval_every:
            # After a damaged checkpoint, the export may be from later than the one that is resumed.
            known = [best for best in (selection.best, self.run.exported_best()) if best]
            selection.reconsider(known)
            if inherits or trainer.stopping:  # a last score may be as stale as the best one was
                selection.make_due()
            row: dict[str, float] = {}
            selection(trainer, row)  # the run may have been killed in an evaluation
            if row and all(old["step"] < trainer.steps for old in read_rows(self.run.metrics_file)):
                self.journal.write(trainer.steps, row)
            self.stop_if_reached()

    def stop_if_reached(self, *_: object) -> None:
        last, goal = self.selection.last, self.config.stop_at
        if last and goal is not None and last[0] >= goal and last[1] == self.trainer.steps:
            self.trainer.stop()

    def save_before_evaluation(self, *_: object) -> None:
        if self.selection.is_due() and not self.selection.on_twin:
            self.save()

    def save_when_due(self, *_: object) -> None:
        if time.monotonic() - self.saved_at >= self.config.checkpoint_seconds:
            self.journal.flush()
            self.save()

    def show(self, trainer: Trainer, metrics: dict[str, float]) -> None:
        self.display.advanced(trainer.steps, metrics, self.stopwatch.speed, trainer.stopping)

    def save(self) -> None:
        trainer, selection = self.trainer, self.selection
        with trainer.at_rest:
            checkpoint = Checkpoint(
                *(trainer.steps, self.settings, trainer.state(), trainer.policy()),
                *(selection.best, self.stopwatch.clock(), selection.last, selection.looked_at),
                [call.portable() for call in trainer.calls],
            )
            checkpoints.save(self.run.checkpoints, checkpoint)
        self.saved_at = time.monotonic()

    def save_and_export(self) -> tuple[Policy, int] | None:
        """The exported policy and its step. One that has learned nothing is not exported."""
        with self.trainer.at_rest:
            self.save()
            self.journal.flush()
            if self.trainer.steps == 0 and not self.config.start_from:
                return None
            policy, step, score = self.selection.chosen()
            export(policy, self.run.saved_model, {"step": step, "score": score})
        return policy, step

    def how_to_go_on(self) -> str:
        return f"Saved at step {self.trainer.steps:,}. Continue with:\n  {self.run.resume_command}"

    def abandonment(self) -> Interrupted | TrainingError:
        message = f"{self.trainer.task.source.name} did not return in time. {self.how_to_go_on()}"
        received = self.signals.received
        return Interrupted(received[0], message) if received else TrainingError(message)

    def rescue(self) -> None:
        self.save_and_export()
        self.signals.leave(self.abandonment())

    @contextmanager
    def studio(self, policy: Policy) -> Iterator[Studio | None]:
        task = self.launch.plan.eval_task
        if self.config.video and "rgb_array" in task.render_modes and can_start_processes():
            with closing(Studio(policy, task, self.config.seed)) as studio:
                yield studio
        else:
            yield None

    def add_clip(self, studio: Studio, length: float) -> None:
        try:
            self.journal.events.clip(self.trainer.steps, studio.clip(length))
        except Exception as error:  # everything that matters is saved by now
            self.display.note(
                f"No clip for TensorBoard: rendering failed ({type(error).__name__})."
            )


def train_to_the_end(
    launch: Launch, display: Display, signals: Patience, hooks: Sequence[Hook] = ()
) -> None:
    try:
        with _trainer_for(launch) as trainer:
            if trainer.config.threads != launch.plan.config.threads:
                launch.run.write_settings(trainer.config)  # with the count that is really in use
            loop = Loop(
                launch, trainer, display, signals, [*load_callbacks(trainer.config), *hooks]
            )
            try:
                with Watchdog(trainer, signals, loop.rescue):
                    loop.complete()
            except Abandoned:
                raise loop.abandonment() from None
    except OSError as error:
        if error.errno not in DISK_ERRORS:
            raise
        raise TrainingError(
            f"Cannot write to {error.filename or launch.run.path}: {error.strerror}. The last "
            f"checkpoint is whole. Make room, then run: {launch.run.resume_command}"
        ) from None


def _trainer_for(launch: Launch) -> Trainer:
    """A network or a device is refused only once TensorFlow is loaded, and leaves no run behind."""
    try:
        return Trainer(launch.plan)
    except UsageError:
        if launch.checkpoint is None:
            launch.run.config_file.unlink()
        raise
