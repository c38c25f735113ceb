"""keras-pg and its peers on the same work, one after the other. Use an idle machine.

python benchmarks/speed.py [throughput] [abilities] [commands] [online] [growth] [--rounds 3]
"""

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
from typing import Any, Literal

import psutil
import tyro

HERE = Path(__file__).parent
# For PyTorch's CPU build on Linux, point pip at it before the first run.
PEERS = {
    "sb3": ["stable-baselines3", "sb3-contrib", "gymnasium[mujoco]"],
    "sbx": ["sbx-rl", "gymnasium[mujoco]"],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
}
SHAPE = "env", "num_envs", "rollout_steps", "epochs", "minibatches"
CAR = dict(zip(SHAPE, ("MountainCarContinuous-v0", 64, 256, 2, 8), strict=True))
HOPPER_1 = dict(zip(SHAPE, ("Hopper-v5", 1, 2048, 10, 32), strict=True))
HOPPER_16 = dict(zip(SHAPE, ("Hopper-v5", 16, 128, 10, 8), strict=True))
Figures = dict[str, float]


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
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.2)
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


def baselines(library: str, work: dict[str, Any], vector: str = "Dummy") -> Callable[[], Figures]:
    return contestant(
        "baselines", work | {"library": library, "vector": f"{vector}VecEnv"}, library
    )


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


def throughput(rounds: int) -> None:
    car = {
        "keras-pg": contestant("keras_pg", CAR),
        "rejax": contestant("rejax", CAR, "rejax"),
        "keras-pg gymnasium": contestant("keras_pg", CAR | {"backend": "gymnasium"}),
        "sb3": baselines("sb3", CAR),
        "sbx": baselines("sbx", CAR),
    }
    race(str(CAR), car, rounds)
    for work, vectors in ((HOPPER_1, ["Dummy"]), (HOPPER_16, ["Dummy", "Subproc"])):
        entries = {"keras-pg": contestant("keras_pg", work)}
        if work is HOPPER_16:
            entries["bare simulator"] = contestant("simulator", work)
        entries |= {f"{p} {v}": baselines(p, work, v) for v in vectors for p in ("sb3", "sbx")}
        race(str(work), entries, rounds)


def abilities(rounds: int) -> None:
    for name, settings in {
        "NoVelocity": {"memory": "gru"},
        "BinPacking": {},
        "PointAtIt": {},
    }.items():
        work = dict(zip(SHAPE, (f"{HERE}/abilities.py:{name}", 16, 128, 4, 4), strict=True))
        entries = {"keras-pg": contestant("keras_pg", work | settings)}
        for threads in (1, 2):
            entries[f"sb3, {threads} threads"] = contestant(
                "contrib", work | {"peer_threads": threads}, "sb3"
            )
        race(name, entries, rounds)


def command(*words: str, cache: str | None = None) -> Figures:
    """With an empty cache of compiled code, unless `cache` is a folder that keeps one."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = cache or f"{folder}/cache"
        return measure(sys.executable, "-m", "keras_pg", *words, "--run-dir", f"{folder}/run")


def commands(rounds: int) -> None:
    car, pole = ("train", "--env", CAR["env"]), ("--env", "CartPole-v1", "--algo", "ppo")
    with tempfile.TemporaryDirectory() as cache:
        command(*car, cache=cache)
        entries = {
            "the car, first time": lambda: command(*car),
            "the car, again": lambda: command(*car, cache=cache),
            "sb3, RL Zoo's a2c": contestant("zoo_recipe", {}, "sb3"),
            "the pole": lambda: command("train", *pole),
            "the pole, 10 seeds": lambda: command("compare", *pole, "--seeds", "10"),
        }
        race("Whole commands", entries, rounds)


def online(rounds: int) -> None:
    work = dict(zip(SHAPE, ("CartPole-v1", 1, 1, 1, 1), strict=True)) | {"algo": "td-actor-critic"}
    backends = "compiled", "gymnasium"
    race("Online", {b: contestant("keras_pg", work | {"backend": b}) for b in backends}, rounds)


def growth(rounds: int) -> None:
    def wide(size: int) -> dict[str, Any]:
        return CAR | {"env": f"{HERE}/environments.py:Wide", "env_kwargs": {"size": size}}

    works = {
        "car": CAR,
        "10× environments": CAR | {"num_envs": 640},
        "10× rollout": CAR | {"rollout_steps": 2560},
        "30 observations": wide(30),
        "300 observations": wide(300),
    }
    race("Growth", {name: contestant("keras_pg", work) for name, work in works.items()}, rounds)


def main(
    parts: tuple[Literal["throughput", "abilities", "commands", "online", "growth"], ...],
    /,
    rounds: int = 3,
) -> None:
    for name, part in {
        "throughput": throughput,
        "abilities": abilities,
        "commands": commands,
        "online": online,
        "growth": growth,
    }.items():
        if name in parts or not parts:
            part(rounds)


if __name__ == "__main__":
    tyro.cli(main)
