from pathlib import Path

import tyro

from keras_pg.cli.flags import EnvironmentFlags, before_training, given
from keras_pg.cli.output import writable


def command(
    run: Path,
    /,
    environment: EnvironmentFlags,
    video: Path | None = None,
    episodes: int = 1,
    seed: int | None = None,
    stochastic: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Show a run's exported policy in a window, or write it to a video.

    Args:
        run: The run's folder.
        video: A .gif or .mp4 file to write; this needs no display.
        episodes: How many to play.
        seed: Decides the episodes; by default the run's seed.
        stochastic: Draw actions from the policy, instead of taking the most likely ones.
    """
    flags = given(seed=seed, **vars(environment))

    from keras_pg.runs.video import record, render_offscreen, show
    from keras_pg.training.reopening import reopen_policy
    from keras_pg.training.report import number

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
