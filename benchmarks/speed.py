"""keras-pg and its peers on the same work, one after the other. Use an idle machine.

python benchmarks/speed.py [PART ...] [--rounds 3] [--turns 15]
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import tyro
from racing import HERE, Command, Figures, contestant, measure, race, relay

from keras_pg.runs.folder import Run

Work = dict[str, Any]
SECONDS_FOR_A_SCORE = 150


def shaped(env: str, *shape: int, **settings: Any) -> Work:
    names = "num_envs", "rollout_steps", "epochs", "minibatches"
    return {"env": env.format(HERE), **dict(zip(names, shape, strict=True)), **settings}


CAR = shaped("MountainCarContinuous-v0", 64, 256, 2, 8)


def baselines(library: str, work: Work, vector: str = "Dummy") -> Command:
    work = work | {"library": library, "vector": f"{vector}VecEnv"}
    return contestant("baselines", work, library)


def against_baselines(work: Work) -> dict[str, Command]:
    ours = contestant("keras_pg", work | {"backend": "gymnasium"})
    return {"keras-pg": ours, "sb3": baselines("sb3", work), "sbx": baselines("sbx", work)}


def compiled(turns: int) -> None:
    entries = {"keras-pg": contestant("keras_pg", CAR), "rejax": contestant("rejax", CAR, "rejax")}
    relay("The compiled car", entries, turns)


def pendulum(turns: int) -> None:
    work = shaped("Pendulum-v1", 4, 1024, 2, 16, activation="relu", backend="gymnasium")
    ours, theirs = contestant("keras_pg", work), contestant("rltools", work, "rltools")
    bare = contestant("simulator", work)
    relay("Pendulum", {"keras-pg": ours, "rltools": theirs, "bare simulator": bare}, turns)


def gymnasium(turns: int) -> None:
    relay("The car through Gymnasium", against_baselines(CAR), turns)
    relay("One Hopper", against_baselines(shaped("Hopper-v5", 1, 2048, 10, 32)), turns)
    work = shaped("Hopper-v5", 16, 128, 10, 8)
    others = {
        "sb3 in subprocesses": baselines("sb3", work, "Subproc"),
        "bare simulator": contestant("simulator", work),
    }
    relay("16 Hoppers", against_baselines(work) | others, turns)


def wide(turns: int) -> None:
    sizes = {"env_kwargs": {"size": 348}, "hidden_sizes": [512, 256, 128]}
    work = shaped("{}/environments.py:Wide", 64, 128, 5, 4, **sizes)
    relay("Wide", {"keras-pg": contestant("keras_pg", work), "sb3": baselines("sb3", work)}, turns)


def abilities(turns: int) -> None:
    for name, memory in {"NoVelocity": "gru", "BinPacking": "none", "PointAtIt": "none"}.items():
        work = shaped("{}/abilities.py:" + name, 16, 128, 4, 4, memory=memory)
        entries = {"keras-pg": contestant("keras_pg", work)}
        for threads in (1, 2):
            entries[f"sb3, {threads} threads"] = contestant(
                "contrib", work | {"peer_threads": threads}, "sb3"
            )
        relay(name, entries, turns)


def command(*words: Any, cache: str | None = None) -> Figures:
    """With an empty cache of compiled code, unless `cache` is a folder that keeps one."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"], run = cache or f"{folder}/cache", Run(Path(folder, "run"))
        figures = measure(sys.executable, "-m", "keras_pg", *words, "--run-dir", run.path)
        summary = run.summary if run.summary_file.exists() else {}
    return figures | {key: summary[key] for key in ("steps", "return_mean") if summary}


def commands(rounds: int) -> None:
    car, pole = ("train", "--env", CAR["env"]), ("--env", "CartPole-v1", "--algo", "ppo")
    with tempfile.TemporaryDirectory() as cache:
        command(*car, cache=cache)
        entries = {
            "the car, first time": lambda: command(*car),
            "the car, again": lambda: command(*car, cache=cache),
            "sb3, RL Zoo's a2c": lambda: measure(*contestant("zoo_recipe", {}, "sb3")),
            "the pole": lambda: command("train", *pole),
            "the pole, 10 seeds": lambda: command("compare", *pole, "--seeds", "10"),
        }
        race("Whole commands", entries, rounds)


def to_score(rounds: int) -> None:
    """From launch to the first evaluation that reaches a score. Each round has its own seed."""
    for env, score in {"Hopper-v5": 3000, "LunarLander-v3": 200}.items():
        for seed in range(rounds):
            words = "train", "--env", env, "--seed", seed, "--stop-at", score
            work = {"env": env, "seed": seed, "score": score, "limit": SECONDS_FOR_A_SCORE}
            ours = partial(command, *words)
            theirs = partial(measure, *contestant("to_score", work, "sb3"))
            race(f"{env} to {score}, seed {seed}", {"keras-pg": ours, "sb3": theirs}, 1)


def online(turns: int) -> None:
    work = shaped("CartPole-v1", 1, 1, 1, 1, algo="td-actor-critic")
    backends = "compiled", "gymnasium"
    relay("Online", {b: contestant("keras_pg", work | {"backend": b}) for b in backends}, turns)


def growth(turns: int) -> None:
    def own(name: str, **env_kwargs: int) -> Work:
        return shaped("{}/environments.py:" + name, 16, 64, 2, 4, env_kwargs=env_kwargs)

    remembering = own("Wide") | {"memory": "gru"}
    for name, pair in {
        "environments": (own("Wide") | {"num_envs": 64}, own("Wide") | {"num_envs": 640}),
        "sequence length": (remembering, remembering | {"rollout_steps": 640}),
        "picture area": (own("Camera", side=48), own("Camera", side=152)),
        "agents": (own("crowd", agents=3), own("crowd", agents=30)),
    }.items():
        entries = {f"{10**n}×": contestant("keras_pg", work) for n, work in enumerate(pair)}
        relay(f"Growth in {name}", entries, turns)


PARTS = compiled, pendulum, gymnasium, wide, abilities, commands, to_score, online, growth


def main(parts: tuple[str, ...], /, rounds: int = 3, turns: int = 15) -> None:
    """Whole commands are run `rounds` times, and rates are taken over `turns`."""
    known = {part.__name__.replace("_", "-"): part for part in PARTS}
    if unknown := set(parts) - set(known):
        raise SystemExit(f"There is no part {min(unknown)}. Choose from {', '.join(known)}.")
    for name in parts or known:
        known[name](rounds if known[name] in (commands, to_score) else turns)


if __name__ == "__main__":
    tyro.cli(main)
