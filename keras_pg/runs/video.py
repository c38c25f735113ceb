"""Watching a policy: in a window, or as a GIF or MP4."""

import dataclasses
import inspect
import logging
import math
import os
import sys
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import imageio.v3 as imageio
import numpy as np

from keras_pg.collection.environments.task import Task
from keras_pg.collection.episodes import Episode
from keras_pg.collection.evaluation import Evaluator
from keras_pg.collection.pools.processes import Child
from keras_pg.errors import UsageError, writing_to
from keras_pg.policy.inference import Policy

FASTEST_GIF = 50  # frames a second; browsers slow a faster one down
CLIP_FRAMES, CLIP_WIDTH, CLIP_SECONDS = 60, 300, 5


class OutOfTime(Exception):
    pass


def has_display() -> bool:
    named = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform != "linux" or bool(named)


def render_offscreen() -> None:
    """Call before MuJoCo is imported, and only to render: its import fails if EGL is missing."""
    # Some environments, such as highway-env's, draw nothing if they see the driver "dummy".
    if os.environ.get("SDL_VIDEODRIVER", "") in ("", "dummy"):
        os.environ["SDL_VIDEODRIVER"] = "offscreen"
    if not has_display():
        os.environ.setdefault("MUJOCO_GL", "egl")


def rendering(task: Task, mode: str) -> Task:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if mode not in task.render_modes:
        raise UsageError(
            f"{task.source.name} cannot render: its metadata['render_modes'] is "
            f"{list(task.render_modes)}. Add {mode!r} there, and a render method."
        )
    with suppress(TypeError):  # a function that takes no render_mode may set it itself
        inspect.signature(task.source.create).bind_partial(render_mode=mode)
        return dataclasses.replace(task, source=task.source.with_kwargs({"render_mode": mode}))
    return task


class Film:
    """Keeps at most `most` frames, spread evenly over however many steps there are."""

    def __init__(self, most: int, stride: int = 1, seconds: float = math.inf) -> None:
        self.most, self.stride, self.deadline = most, stride, time.monotonic() + seconds
        self.frames: list[np.ndarray] = []
        self.steps, self.steps_per_second = 0, 30.0

    def __call__(self, env: gym.Env[Any, Any]) -> None:
        if self.steps % self.stride == 0:
            frame: Any = env.render()
            frame = frame[0] if np.ndim(frame) == 4 else frame  # a VectorEnv draws them all
            if np.ndim(frame) != 3:
                raise UsageError(
                    f"render() gave {frame!r:.80}. Expected a [height, width, 3] array."
                )
            self.frames.append(np.array(frame, np.uint8)[..., :3])
            self.steps_per_second = env.metadata.get("render_fps") or 30.0
        if len(self.frames) > self.most:
            self.frames, self.stride = self.frames[::2], 2 * self.stride
        self.steps += 1
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def encode(self, suffix: str, width: float = math.inf) -> bytes:
        skip = math.ceil(self.frames[0].shape[1] / width) or 1
        frames, rate = np.stack(self.frames)[:, ::skip, ::skip], self.steps_per_second / self.stride
        if suffix == ".mp4":
            even = frames[:, : frames.shape[1] // 2 * 2, : frames.shape[2] // 2 * 2]  # for H.264
            return imageio.imwrite("<bytes>", even, extension=suffix, fps=rate, macro_block_size=2)
        every = math.ceil(rate / FASTEST_GIF)
        delay = min(1000 * every / rate, 100)
        return imageio.imwrite("<bytes>", frames[::every], extension=suffix, duration=delay, loop=0)


def play_episodes(
    policy: Policy,
    task: Task,
    count: int,
    seed: int,
    stochastic: bool = False,
    after_step: Any = None,
) -> list[Episode]:
    evaluator = Evaluator(task, seed, after_step=after_step or (lambda env: None))
    return evaluator(policy, count, stochastic=stochastic).episodes


def record(policy: Policy, task: Task, file: Path, **playing: Any) -> list[Episode]:
    film = Film(most=1000)
    episodes = play_episodes(policy, rendering(task, "rgb_array"), after_step=film, **playing)
    with writing_to(file, "--video"):
        file.write_bytes(film.encode(file.suffix.lower()))
    if not any(frame.any() for frame in film.frames):
        logging.getLogger("keras_pg").warning(
            f"Every frame of {file} is black, as the environment's render() gave it."
        )
    return episodes


def show(policy: Policy, task: Task, **playing: Any) -> list[Episode]:
    if not has_display() and not os.environ.get("SDL_VIDEODRIVER"):
        raise UsageError("There is no display to open a window on. Add --video policy.gif.")
    if "human" in task.render_modes:
        return play_episodes(policy, rendering(task, "human"), **playing)
    task = rendering(task, "rgb_array")
    wrappers = (*task.source.wrappers, (_in_a_window, {}))
    source = dataclasses.replace(task.source, wrappers=wrappers)
    return play_episodes(policy, dataclasses.replace(task, source=source), **playing)


def _in_a_window(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    env.metadata = {"render_fps": 30, **env.metadata}
    env.unwrapped.render_mode = "rgb_array"
    return gym.wrappers.HumanRendering(env)


class Studio:
    """Films a policy in a process of its own, so that a renderer's crash stays there."""

    def __init__(self, policy: Policy, task: Task, seed: int) -> None:
        self.child, self.subject = Child(), (policy, task, seed)
        self.ready = self.child.submit(_prepare_child)
        self.job: Future[bytes] | None = None

    def begin(self, expected_steps: float) -> Future[bytes]:
        self.job = self.job or self.child.submit(_clip, *self.subject, expected_steps)
        return self.job

    def clip(self, expected_steps: float) -> bytes:
        """A small GIF."""
        self.ready.result()
        return self.begin(expected_steps).result(4 * CLIP_SECONDS)

    def close(self) -> None:
        self.child.close(kill=True)


def _prepare_child() -> None:
    render_offscreen()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _clip(policy: Policy, task: Task, seed: int, expected_steps: float) -> bytes:
    film = Film(2 * CLIP_FRAMES, math.ceil(expected_steps / CLIP_FRAMES), CLIP_SECONDS)
    with suppress(OutOfTime):
        play_episodes(policy, rendering(task, "rgb_array"), 1, seed, after_step=film)
    return film.encode(".gif", CLIP_WIDTH)
