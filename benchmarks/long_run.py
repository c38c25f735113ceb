"""Ten times the default length: memory, tracing, and the size of what TensorBoard must read."""

import tempfile
import time

import psutil
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_pg.learning.update import Update
from keras_pg.runs.metrics import curve, read_rows
from keras_pg.settings.layering import resolve
from keras_pg.training.api import execute, prepare
from keras_pg.training.display import Display
from keras_pg.training.interrupts import Patience

CAR = "MountainCarContinuous-v0"


megabytes: list[float] = []


def watch(trainer: object, metrics: dict[str, float]) -> None:
    if "evaluation/return" in metrics:
        megabytes.append(psutil.Process().memory_info().rss / 1e6)


if __name__ == "__main__":
    traces, run_update = [], Update.run
    Update.run = lambda self, *arguments: (traces.append(1), run_update(self, *arguments))[1]
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "env": CAR,
            "steps": 10 * resolve({}, CAR).steps,
            "run_dir": folder,
            "threads": 1,
        }
        run = execute(prepare(settings, None, None), Display(quiet=True), Patience(), [watch])
        began = time.perf_counter()
        EventAccumulator(folder).Reload()
        seconds = time.perf_counter() - began
        _, returns = curve(read_rows(run.metrics_file), "episode/return")
        size = sum(file.stat().st_size for file in run.path.rglob("*")) / 1e6
        print(f"return {run.summary['return_mean']:.2f}; the update was traced {len(traces)} times")
    tenths = megabytes[len(megabytes) // 10 - 1 :: len(megabytes) // 10]
    print("MB after each tenth:", *map(round, tenths))
    print("training return every 50 rows:", *(f"{value:.1f}" for value in returns[49::50]))
    print(f"folder {size:.1f} MB; TensorBoard's Python loader reads it in {seconds:.1f} s")
