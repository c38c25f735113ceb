"""Runs contestants in turn, each in a process of its own, and prints their medians."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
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
Command = list[str]

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512")  # ours, for JAX too
compileall.compile_dir(HERE.parent / "keras_pg", quiet=1)  # as pip does for the peers


def python_of(peer: str) -> Path:
    """Each peer has a virtual environment of its own."""
    folder = HERE / ".peers" / peer
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-m", "pip", "install", *PEERS[peer]], check=True)
        (folder / "installed").touch()
    return folder / "bin/python"


def contestant(script: str, work: dict[str, Any], peer: str = "") -> Command:
    python = python_of(peer) if peer else sys.executable
    return [str(python), str(HERE / "peers" / f"run_{script}.py"), json.dumps(work)]


def gigabytes(process: subprocess.Popen) -> float:
    """The resident sizes of it and its children, summed."""
    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        return sum(one.memory_info().rss for one in (root, *root.children(recursive=True))) / 1e9
    return 0.0


def with_peak(process: subprocess.Popen, outcome: Callable[[], Any]) -> tuple[Any, float]:
    """What `outcome` waits for, and the most memory that the process held meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        pending, sizes = pool.submit(outcome), []
        while not pending.done():
            wait([pending], timeout=0.2)
            sizes.append(gigabytes(process))
    return pending.result(), max(sizes, default=0.0)


def measure(*command: Any) -> Figures:
    """Of a whole command: its seconds, its peak memory, and any figures that it prints."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.time()
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=subprocess.STDOUT)
        _, peak = with_peak(process, process.wait)
        figures = {"seconds": time.time() - began, "GB": peak}
        output.seek(0)
        lines = output.readlines()
    if process.returncode:
        raise SystemExit("".join(lines))
    return figures | next((json.loads(line) for line in lines if line.startswith("{")), {})


def race(title: str, entries: dict[str, Callable[[], Figures]], rounds: int) -> None:
    """Rounds alternate between entries, so that a machine's slow spell falls on all alike."""
    taken = defaultdict(list)
    for _ in range(rounds):
        for name, run in entries.items():
            taken[name].append(run())
    print(f"\n{title}")
    for name, runs in taken.items():
        cells = (f"{key} {spread([figures[key] for figures in runs])}" for key in runs[0])
        print(f"  {name:<26}{', '.join(cells)}", flush=True)


def relay(title: str, entries: dict[str, Command], turns: int) -> None:
    """Steps a second. All stay running and take short turns, which a machine's drift outlasts."""

    def answer(process: subprocess.Popen) -> Figures:
        for line in process.stdout:
            if line.startswith("{"):
                return json.loads(line)
        raise SystemExit(f"{process.args} ended early.")

    running, start_up, rates, peak = {}, {}, defaultdict(list), defaultdict(float)
    with ExitStack() as stack:
        for name, command in entries.items():
            began, pipe = time.time(), subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
            running[name] = stack.enter_context(process)
            start_up[name] = answer(process)["ready_at"] - began
        for _ in range(turns):
            for name, process in running.items():
                process.stdin.write("\n")
                figures, held = with_peak(process, partial(answer, process))
                rates[name].append(figures["rate"])
                peak[name] = max(peak[name], held)
    print(f"\n{title}")
    first, *_ = entries
    for name, own in rates.items():
        cells = [f"steps/s {spread(own)}", f"GB {peak[name]:.2f}", f"start-up {start_up[name]:.1f}"]
        if name != first:
            ratios = [ours / theirs for ours, theirs in zip(rates[first], own, strict=True)]
            cells.append(f"{first} over this {spread(ratios)}")
        print(f"  {name:<26}{', '.join(cells)}", flush=True)


def spread(values: list[float]) -> str:
    """The median, and the range of the middle half."""
    low, middle, high = (
        f"{value:,.{0 if value >= 1000 else 2}f}" for value in np.percentile(values, (25, 50, 75))
    )
    return middle if low == high else f"{middle} ({low} to {high})"
