"""Runs contestants in turn, each in a process of its own, and prints their medians."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

HERE = Path(__file__).parent
# For PyTorch's CPU build on Linux, point pip at it before the first run.
PEERS = {
    "sb3": ["stable-baselines3", "sb3-contrib", "gymnasium[mujoco,box2d]"],
    "sbx": ["sbx-rl", "gymnasium[mujoco]"],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
    "rltools": ["rltools", "mkl", "mkl-include", "gymnasium"],
}
Figures = dict[str, float]

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")  # ours, for JAX too


def python_of(peer: str) -> Path:
    """Each peer has a virtual environment of its own."""
    folder = HERE / ".peers" / peer
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", *PEERS[peer]], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


def measure(*command: Any) -> Figures:
    """Runs a command. Memory is the peak of the resident sizes of all its processes, summed."""
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.time(), 0
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        figures = {"seconds": time.time() - began, "GB": peak / 1e9}
        output.seek(0)
        lines = output.readlines()
    if process.returncode:
        raise SystemExit("".join(lines))
    figures |= next((json.loads(line) for line in lines if line.startswith("{")), {})
    if "ready_at" in figures:
        figures["start-up"] = figures.pop("ready_at") - began
        del figures["seconds"]
    return figures


def contestant(script: str, work: dict[str, Any], peer: str = "") -> Callable[[], Figures]:
    python = python_of(peer) if peer else sys.executable
    return lambda: measure(python, HERE / "peers" / f"run_{script}.py", json.dumps(work))


def race(title: str, entries: dict[str, Callable[[], Figures]], rounds: int) -> None:
    """Rounds alternate between entries, so that a machine's slow spell falls on all alike."""
    taken = defaultdict(list)
    for _ in range(rounds):
        for name, run in entries.items():
            taken[name].append(run())
    medians = {
        name: {key: statistics.median(figures[key] for figures in runs) for key in runs[0]}
        for name, runs in taken.items()
    }
    print(f"\n{title}")
    for name, figures in medians.items():
        cells = [f"{key} {value:,.2f}" for key, value in figures.items() if key != "rate"]
        if "rate" in figures:
            each = " ".join(f"{run['rate']:,.0f}" for run in taken[name])
            cells.insert(0, f"{figures['rate']:,.0f} steps/s ({each})")
            cells += [
                f"{ours}: {medians[ours]['rate'] / figures['rate']:.2f}×"
                for ours in medians
                if ours.startswith("keras-pg") and not name.startswith("keras-pg")
            ]
        print(f"  {name:<26}{', '.join(cells)}", flush=True)
