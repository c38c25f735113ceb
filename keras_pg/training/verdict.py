"""Scores the exported policy, and gathers all that summary.json says."""

import math
from importlib import metadata
from typing import Any

from keras_pg.backend import tf
from keras_pg.collection.evaluation import Evaluator
from keras_pg.policy.inference import Policy
from keras_pg.runs.folder import Run
from keras_pg.runs.metrics import curve, read_rows
from keras_pg.runs.migrations import FORMAT_VERSION
from keras_pg.training.diagnosis import diagnose
from keras_pg.training.display import Display
from keras_pg.training.selection import Selection, scoring_seconds
from keras_pg.training.stopwatch import Stopwatch
from keras_pg.training.trainer import Trainer
from keras_pg.version import __version__

LEAST_SECONDS = 60  # that scoring may take; beyond that, as long as the run before it
RECENT_ROWS = 5


def summarise(
    trainer: Trainer,
    run: Run,
    policy: Policy,
    policy_step: int,
    selection: Selection,
    stopwatch: Stopwatch,
    display: Display,
) -> dict[str, Any]:
    config, plan = trainer.config, trainer.plan
    evaluator = Evaluator(plan.eval_task, config.seed, side_by_side=config.num_envs)
    evaluator.progress, at_most = display.evaluating, scoring_seconds(config.max_seconds)
    seconds = min(max(stopwatch.clock().seconds, LEAST_SECONDS), at_most)

    def score(stochastic: bool) -> dict[str, Any]:
        with trainer.waiting(at_most):
            return evaluator(
                policy,
                config.eval_episodes,
                stochastic=stochastic,
                seconds=seconds,
                at_most=at_most,
            ).score()

    scores = score(stochastic=False)
    _, returns = curve(rows := read_rows(run.metrics_file), "episode/return")
    if returns and _did_better(returns[-RECENT_ROWS:], scores):
        scores["sampled_return_mean"] = score(stochastic=True)["return_mean"]
    judged = plan.solved_at is not None and not scores["out_of_time"]
    solved = scores["return_mean"] >= plan.solved_at if judged else None
    reached = selection.last and config.stop_at is not None and selection.last[0] >= config.stop_at
    return {
        "format_version": FORMAT_VERSION,
        "env": plan.task.source.name,
        "algo": config.algo_name,
        "seed": config.seed,
        "backend": config.backend,
        "workers": config.workers,
        "steps": trainer.steps,
        "policy_step": policy_step,
        "seconds": stopwatch.clock().seconds,
        "steps_per_second": stopwatch.speed,
        **scores,
        "last_return": selection.last[0] if selection.last else None,
        "solved_at": plan.solved_at,
        "solved": solved,
        "stopped_at": config.stop_at if reached else None,
        "started_from": config.start_from and str(config.start_from),
        "offered_info": sorted(map(str, evaluator.offered_info)),
        "diagnosis": [] if solved or reached else diagnose(rows, config, plan.solved_at),
        "unfinished_episode_steps": None if returns else trainer.furthest,
        **trainer.student.normaliser.odd_inputs(),
        "fingerprint": plan.task.fingerprint,
        "versions": {"keras-pg": __version__, "tensorflow": tf.__version__}
        | {name: metadata.version(name) for name in ("keras", "gymnasium", "numpy")},
    }


def _did_better(training_returns: list[float], scores: dict[str, Any]) -> bool:
    """Whether drawn actions did clearly better in training than the most likely ones do."""
    margin = 0.1 * abs(scores["return_mean"]) + 2 * scores["return_std"] / math.sqrt(
        scores["episodes"]
    )
    recent = sum(training_returns) / len(training_returns)
    return bool(recent > scores["return_mean"] + margin) and not scores["out_of_time"]
