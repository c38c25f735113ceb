"""A result in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from keras_pg.errors import did_you_mean
from keras_pg.policy.blueprint import Blueprint
from keras_pg.policy.inference import call_to_use
from keras_pg.runs.folder import Run
from keras_pg.settings.config import Config

MOST_NAMES = 6


def number(value: float) -> str:
    return f"{value:,.2f}" if 0.1 <= abs(value) < 1e9 else f"{value:.3g}"


def describe_score(score: dict[str, Any], config: Config, solved_at: float | None) -> str:
    text = f"Return {number(score['return_mean'])}"
    if score["out_of_time"]:
        return (
            f"{text} in the first {score['length_mean']:,.0f} steps of one episode, which "
            "--max-seconds left no time to finish."
        )
    if score["back_test"]:
        text += " in one back-test, since the environment plays the same episode every time"
    else:
        text += f" (std {number(score['return_std'])}, worst {number(score['return_min'])}) "
        text += f"over {score['episodes']:,} fresh episodes"
    if solved_at is not None:
        verdict = "solved" if score["return_mean"] >= solved_at else "not solved"
        text += f": {verdict} (threshold {solved_at:g})"
    text += "."
    if score["success_rate"] is not None:
        text += f" Success rate {score['success_rate']:.0%}."
    if score["cut_episodes"]:
        text += (
            f"\n{score['cut_episodes']:,} of them did not end and were cut at "
            f"{config.longest_episode:,} steps, so nothing later is scored. Change that with "
            "--longest-episode or --max-episode-steps."
        )
    for key, facts in score["info"].items():
        text += f"\n{key}: " + ", ".join(f"{name} {number(value)}" for name, value in facts.items())
    return text


def missing_info(keys: Sequence[str], offered: Sequence[str], when: str) -> str:
    found = f"These did: {', '.join(offered[:40])}." if offered else "Its info was empty."
    hint = did_you_mean(keys[0], offered)
    return f"--log-info {' '.join(keys)} did not appear {when}. {found}{hint}"


def closing_lines(
    run: Run, config: Config, summary: dict[str, Any], blueprint: Blueprint
) -> Iterator[str]:
    steps, last = summary["steps"], summary["last_return"]
    yield f"Trained for {steps:,} steps in {summary['seconds']:.0f} s."
    if steps < config.steps and summary["stopped_at"] is not None:
        yield f"An evaluation reached --stop-at {summary['stopped_at']:g}."
    elif steps < config.steps and summary["seconds"] > (config.max_seconds or math.inf):
        yield (
            f"--max-seconds ran out with the schedules at {steps / config.steps:.0%}; a run with "
            f"--steps {steps} would complete them in that time. "
            f"Continue this one with: {run.resume_command}"
        )
    yield describe_score(summary, config, summary["solved_at"])
    if summary["episodes"] < config.eval_episodes and not summary["back_test"]:
        yield (
            f"There was no time for all {config.eval_episodes:,} episodes. "
            f"Play them with: {run.command('evaluate')}"
        )
    if summary["policy_step"] != steps and last is not None:
        lost = summary["solved"] and last < summary["solved_at"]
        yield (
            f"That is an earlier policy, the best, from step {summary['policy_step']:,}. "
            f"The last one scored {number(last)}{', which is not solved' if lost else ''}."
        )
    if summary.get("sampled_return_mean", -float("inf")) > summary["return_mean"]:
        yield (
            f"With its actions drawn, it does better: {number(summary['sampled_return_mean'])}. "
            f"Play it so with `{call_to_use(blueprint, drawn=True)}`, or with --stochastic."
            + " Perhaps the task needs --memory gru."
            * (not blueprint.memory_size)
        )
    if furthest := summary["unfinished_episode_steps"]:
        yield (
            f"No training episode ended: each copy got to step {furthest:,} of its first, and "
            "nothing later was learned. Use more --steps or fewer --num-envs, or have `reset` "
            "start at a random place and give --max-episode-steps."
        )
    if absent := [key for key in config.log_info if key not in summary["info"]]:
        yield missing_info(absent, summary["offered_info"], "in any scored episode")
    yield from summary["diagnosis"]
    if names := summary["constant_inputs"]:
        yield f"These inputs never varied in training, so the policy ignores them: {_few(names)}."
    if names := summary["growing_inputs"]:
        yield (
            f"These inputs only ever grew, so the policy will meet values that it has never seen: "
            f"{_few(names)}. Remove them, or show the time of day or of the episode instead."
        )


def _few(names: list[str]) -> str:
    rest = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + (
        f" and {rest:,} more in summary.json" if rest > 0 else ""
    )
