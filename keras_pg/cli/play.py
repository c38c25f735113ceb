from pathlib import Path

import tyro

from keras_pg.cli.flags import before_training, given
from keras_pg.cli.output import writable


def command(
    run: Path,
    /,
    video: Path | None = None,
    episodes: int = 1,
    seed: int | None = None,
    env: str | None = None,
    env_kwargs: str | None = None,
    wrapper: tyro.conf.UseAppendAction[tuple[str, ...]] = (),
    stochastic: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Show a run's exported policy in a window, or write it to a video.

    Args:
        run: The run's folder.
        video: A .gif or .mp4 file to write; this needs no display.
        episodes: How many to play.
        seed: Decides the episodes; by default the run's seed.
        env: The environment, if the run records none or its file has moved.
        env_kwargs: Keyword arguments, as JSON, that override the run's.
        wrapper: Wrappers in place of the run's. May repeat.
        stochastic: Draw actions from the policy, instead of taking the most likely ones.
    """
    flags = given(seed=seed, env=env, env_kwargs=env_kwargs, wrapper=wrapper)

    from keras_pg.runs.video import record, render_offscreen, show
    from keras_pg.training.display import number
    from keras_pg.training.reopening import reopen_policy

    if video:
        video = writable(video, "--video", (".gif", ".mp4"))
        render_offscreen()
    with before_training():
        policy, task, config = reopen_policy(run, flags, episodes)
    playing = {"count": episodes, "seed": config.seed, "stochastic": stochastic}
    for episode in (
        record(policy, task, video, **playing) if video else show(policy, task, **playing)
    ):
        cut = ", where it was cut" if episode.cut else ""
        print(f"Return {number(episode.total_reward)} in {episode.length:,} steps{cut}.")
    if video:
        print(f"Wrote {video}")
