"""Learning benchmarks, through `compare`. Run one again to finish it, or to print its table.

python benchmarks/scores.py SUITE...
"""

import dataclasses
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro

from keras_pg.algorithms import ALGORITHMS
from keras_pg.experiments.compare import compare, experiment_folder, seed_folder
from keras_pg.experiments.jobs import plan_variant
from keras_pg.experiments.runners import open_runner
from keras_pg.runs.folder import Run

FOLDER = Path("logs/benchmarks")
CAR = "MountainCarContinuous-v0"
Variants = dict[str, dict[str, Any]]


def unrecognised(env_id: str) -> dict[str, Any]:
    """The same environment under another name, which has no preset and no twin."""
    spec = dataclasses.replace(gym.spec(env_id), id=f"Renamed/{env_id}")
    gym.registry[spec.id] = spec
    return {"env": spec.id}


def family(env: str) -> Variants:
    return {algo: {"env": env, "algo": algo} for algo in ALGORITHMS}


def presets(*envs: str) -> Variants:
    return {env: {"env": env} for env in envs}


# name: the number of seeds, and the variants
SUITES: dict[str, tuple[int, Variants]] = {
    "mountain-car": (10, {"default": {"env": CAR, "threads": 2}}),
    "family-car": (5, family(CAR)),
    "family-cart-pole": (5, family("CartPole-v1")),
    "std-modes": (
        5,
        {
            std: {"env": CAR, "std": std, "steps": 3_000_000}
            for std in ("network", "parameter", "fixed", "annealed")
        }
        | {
            f"{std}-no-decay": {"env": CAR, "std": std, "steps": 3_000_000, "std_decay": 1}
            for std in ("network", "parameter")
        },
    ),
    "twins": (
        5,
        {
            env: {"env": env, "eval_episodes": 500}
            for env in ("Pendulum-v1", "Acrobot-v1", "MountainCar-v0")
        },
    ),
    "short-budget": (
        5,
        {
            env: {"env": env, "algo": "ppo", "steps": 100_000}
            for env in (CAR, "Pendulum-v1", "CartPole-v1")
        },
    ),
    "box2d": (5, presets("LunarLander-v3", "LunarLanderContinuous-v3", "BipedalWalker-v3")),
    "mujoco": (5, presets("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5")),
    "no-preset": (
        5,
        {
            env: unrecognised(env)
            for env in (CAR, "Pendulum-v1", "CartPole-v1", "LunarLander-v3", "FrozenLake-v1")
        },
    ),
}


def runs_of(suite: str) -> dict[str, list[Run]]:
    """Trains whatever is missing."""
    seeds, variants = SUITES[suite]
    plans = {label: plan_variant(settings) for label, settings in variants.items()}
    folder = experiment_folder(next(iter(plans.values())), FOLDER / suite, suite)
    with open_runner(folder, None, None) as runner:
        compare(plans, range(seeds), folder, runner)
    return {
        label: [Run(seed_folder(folder, label, seed)) for seed in range(seeds)]
        for label in variants
    }


def main(suites: tuple[str, ...], /) -> None:
    for suite in suites or SUITES:
        rows = []
        for label, runs in runs_of(suite).items():
            summaries = [run.summary for run in runs]
            returns = [summary["return_mean"] for summary in summaries]
            seconds = [summary["seconds"] for summary in summaries]
            rows.append(
                f"| {label} | {summaries[0]['steps']:,} | {sum(returns) / len(returns):.2f} "
                f"| {' '.join(f'{value:.2f}' for value in returns)} "
                f"| {min(seconds):.0f} to {max(seconds):.0f} |"
            )
        print(f"\n| {suite} | steps | mean | each seed | seconds |", *rows, "", sep="\n")


if __name__ == "__main__":
    tyro.cli(main)
