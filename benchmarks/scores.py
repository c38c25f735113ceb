"""Learning benchmarks, through `compare`. Run one again to finish it, or to print its table.

python benchmarks/scores.py SUITE...
"""

import dataclasses
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro

from keras_pg.algorithms import ALGORITHMS
from keras_pg.collection.evaluation import Evaluator
from keras_pg.experiments.compare import compare, experiment_folder, seed_folder
from keras_pg.experiments.jobs import plan_variant
from keras_pg.experiments.runners import open_runner
from keras_pg.runs.checkpoints import load_latest
from keras_pg.runs.folder import Run
from keras_pg.training.plan import Plan

FOLDER = Path("logs/benchmarks")
CAR = "MountainCarContinuous-v0"
SIMULATORS = Path(__file__).with_name("simulators.py")
SPRINT = {"gamma": 1, "learning_rate": 3e-3, "noise_correlation": 0.95, "noise_fade": 0.2}
Variants = dict[str, dict[str, Any]]


def unrecognised(env_id: str) -> dict[str, Any]:
    """The same environment under another name, which has no preset and no twin."""
    spec = dataclasses.replace(gym.spec(env_id), id=f"Renamed/{env_id}")
    gym.registry[spec.id] = spec
    return {"env": spec.id}


def family(env: str) -> Variants:
    return {algo: {"env": env, "algo": algo} for algo in ALGORITHMS}


def budgets(*tasks: tuple[str, int], **settings: Any) -> Variants:
    return {f"{env} {steps}": {"env": env, "steps": steps, **settings} for env, steps in tasks}


def defaults(*tasks: tuple[str, int], **settings: Any) -> Variants:
    return {
        label: variant | unrecognised(variant["env"])
        for label, variant in budgets(*tasks, **settings).items()
    }


def task(env: str, steps: int, **settings: Any) -> dict[str, Any]:
    return {"env": env, "steps": steps, "eval_episodes": 500, **settings}


def own(name: str, steps: int, **settings: Any) -> dict[str, Any]:
    return task(f"{Path(__file__).with_name('abilities.py')}:{name}", steps, **settings)


# name: the number of seeds, and the variants
SUITES: dict[str, tuple[int, Variants]] = {
    "mountain-car": (10, {"default": {"env": CAR, "threads": 2}}),
    "car-changes": (
        5,
        {
            " ".join(f"{name} {value}" for name, value in change.items()): {"env": CAR, **change}
            for change in (
                {"steps": 100_000},
                {"steps": 300_000},
                {"steps": 1_000_000},
                {"num_envs": 4},
                {"num_envs": 1, "steps": 1_000_000},
                {"learning_rate": 1e-2},
                {"hidden_sizes": [64, 64]},
                {"steps": 40_000_000},
            )
        },
    ),
    "car-sprint": (
        20,
        {"80000": {"env": CAR, "steps": 79_920, "num_envs": 4, **SPRINT}},
    ),
    "family-car": (5, family(CAR)),
    "family-cart-pole": (5, family("CartPole-v1")),
    "std-modes": (
        5,
        {std: {"env": CAR, "std": std} for std in ("network", "parameter", "fixed", "annealed")}
        | {
            f"{std}-no-decay": {"env": CAR, "std": std, "std_decay": 1}
            for std in ("network", "parameter")
        },
    ),
    "defaults": (
        5,
        defaults(
            ("Hopper-v5", 500_000),
            ("Walker2d-v5", 500_000),
            ("Walker2d-v5", 1_000_000),
            ("HalfCheetah-v5", 1_000_000),
            ("Ant-v5", 1_000_000),
            ("LunarLander-v3", 300_000),
            ("BipedalWalker-v3", 1_000_000),
            eval_episodes=30,
        ),
    ),
    "defaults-car": (10, defaults((CAR, 300_000))),
    "defaults-small": (
        5,
        budgets(
            ("Pendulum-v1", 100_000),
            ("Acrobot-v1", 300_000),
            ("MountainCar-v0", 300_000),
            ("CliffWalking-v1", 100_000),
            eval_episodes=500,
        ),
    ),
    "held-out": (
        3,
        budgets(
            ("InvertedDoublePendulum-v5", 100_000),
            ("Reacher-v5", 200_000),
            ("LunarLanderContinuous-v3", 300_000),
            ("FrozenLake-v1", 200_000),
        ),
    ),
    "more-mujoco": (
        3,
        budgets(
            ("Swimmer-v5", 1_000_000),
            ("HalfCheetah-v5", 500_000),
            ("Humanoid-v5", 3_000_000),
            eval_episodes=30,
        ),
    ),
    "trpo": (3, budgets(("Hopper-v5", 1_000_000), algo="trpo", eval_episodes=30)),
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
                eval_episodes=200,
                selection_episodes=200,
                stop_at=0.97,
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
    "spread": (3, {"simple_spread": task("mpe2:mpe/simple_spread-v4", 2_000_000, gamma=0.9)}),
    "pong": (
        3,
        {
            "Pong": task(
                "ale_py.vector_env:AtariVectorEnv",
                2_000_000,
                env_kwargs={"game": "pong"},
                eval_episodes=16,
                stop_at=20,
            )
        },
    ),
}


def train(suite: str, only: str = "", jobs: int | None = None) -> dict[str, tuple[Plan, list[Run]]]:
    """Trains whatever is missing, of the variants whose labels hold `only`."""
    seeds, variants = SUITES[suite]
    plans = {label: plan_variant(variants[label]) for label in variants if only in label}
    folder = experiment_folder(next(iter(plans.values())), FOLDER / suite, suite)
    with open_runner(folder, jobs, None) as runner:
        compare(plans, range(seeds), folder, runner)
    return {
        label: (plan, [Run(seed_folder(folder, label, seed)) for seed in range(seeds)])
        for label, plan in plans.items()
    }


def runs_of(suite: str) -> dict[str, list[Run]]:
    return {label: runs for label, (_, runs) in train(suite).items()}


def last_return(plan: Plan, run: Run) -> float:
    """The last policy's, on the episodes that scored the exported one."""
    summary = run.summary
    if summary["policy_step"] == summary["steps"]:
        return summary["return_mean"]
    evaluator = Evaluator(plan.eval_task, summary["seed"], side_by_side=plan.config.num_envs)
    played = evaluator(load_latest(run.checkpoints)[0].policy, summary["episodes"])
    return played.score()["return_mean"]


def listed(values: list[float]) -> str:
    return f"{sum(values) / len(values):.2f} ({' '.join(f'{value:.2f}' for value in values)})"


def main(suites: tuple[str, ...], /, only: str = "", jobs: int | None = None) -> None:
    for suite in suites or SUITES:
        rows = []
        for label, (plan, runs) in train(suite, only, jobs).items():
            summaries = [run.summary for run in runs]
            seconds = [summary["seconds"] for summary in summaries]
            rows.append(
                f"| {label} | {summaries[0]['steps']:,} "
                f"| {listed([summary['return_mean'] for summary in summaries])} "
                f"| {listed([last_return(plan, run) for run in runs])} "
                f"| {min(seconds):.0f} to {max(seconds):.0f} |"
            )
        print(f"\n| {suite} | steps | exported | last | seconds |", *rows, "", sep="\n", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
