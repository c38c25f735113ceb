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
SIMULATORS = Path(__file__).with_name("simulators.py")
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


def task(env: str, steps: int, **settings: Any) -> dict[str, Any]:
    return {"env": env, "steps": steps, "eval_episodes": 500, **settings}


def own(name: str, steps: int, **settings: Any) -> dict[str, Any]:
    return task(f"{Path(__file__).with_name('abilities.py')}:{name}", steps, **settings)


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
    "memory": (
        3,
        {"Recall": own("Recall", 300_000, memory="gru")}
        | {
            f"NoVelocity {task}": own("NoVelocity", steps, memory="gru", env_kwargs={"task": task})
            for task, steps in {
                "CartPole-v1": 100_000,
                "Pendulum-v1": 100_000,
                CAR: 300_000,
            }.items()
        },
    ),
    "masks": (
        3,
        {
            "TwoChoices": own("TwoChoices", 300_000),
            "BinPacking": own("BinPacking", 1_000_000, eval_episodes=2000),
            "Taxi-v4": own("Taxi", 500_000, eval_episodes=300, eval_env_kwargs={"in_turn": True}),
        },
    ),
    "pictures": (3, {"PointAtIt": own("PointAtIt", 300_000)}),
    # These three need: pip install popgym minigrid minatar
    "popgym": (
        3,
        {
            name: task(f"popgym:popgym-{name}-v0", 3_000_000, memory="gru")
            for name in ("RepeatFirstEasy", "RepeatPreviousEasy", "NoisyPositionOnlyPendulumEasy")
        },
    ),
    "minigrid": (
        3,
        {
            "MemoryS9": task(
                "minigrid:MiniGrid-MemoryS9-v0",
                1_000_000,
                memory="gru",
                wrapper=[
                    f"minigrid.wrappers:{name}ObsWrapper" for name in ("OneHotPartial", "Img")
                ],
                entropy_bonus=0.04,
                final_entropy_bonus=0.02,
                eval_episodes=200,
            )
        },
    ),
    "minatar": (
        3,
        {
            game: own("minatar", 5_000_000, env_kwargs={"game": game}, eval_episodes=200)
            for game in ("breakout", "asterix")
        },
    ),
    "warehouses": (
        3,
        {"Warehouses": task(f"{SIMULATORS}:Warehouses", 20_000_000, eval_episodes=2560)},
    ),
    # These two need: pip install pettingzoo mpe2 ale-py
    "spread": (3, {"simple_spread": task("mpe2:mpe/simple_spread-v4", 2_000_000)}),
    "pong": (
        1,
        {
            "Pong": task(
                "ale_py.vector_env:AtariVectorEnv",
                2_000_000,
                env_kwargs={"game": "pong"},
                eval_episodes=16,
                threads=2,
            )
        },
    ),
    "no-preset": (
        5,
        {
            env: unrecognised(env)
            for env in (CAR, "Pendulum-v1", "CartPole-v1", "LunarLander-v3", "FrozenLake-v1")
        },
    ),
}


def runs_of(suite: str, jobs: int | None = None) -> dict[str, list[Run]]:
    """Trains whatever is missing."""
    seeds, variants = SUITES[suite]
    plans = {label: plan_variant(settings) for label, settings in variants.items()}
    folder = experiment_folder(next(iter(plans.values())), FOLDER / suite, suite)
    with open_runner(folder, jobs, None) as runner:
        compare(plans, range(seeds), folder, runner)
    return {
        label: [Run(seed_folder(folder, label, seed)) for seed in range(seeds)]
        for label in variants
    }


def main(suites: tuple[str, ...], /, jobs: int | None = None) -> None:
    for suite in suites or SUITES:
        rows = []
        for label, runs in runs_of(suite, jobs).items():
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
