"""What cannot be trained, each with its reason and a remedy."""

from collections.abc import Mapping

from keras_pg.collection.environments.task import Task
from keras_pg.collection.pools.processes import can_start_processes, can_travel
from keras_pg.errors import UsageError
from keras_pg.settings.config import Settings


def check_environment(task: Task) -> None:
    if task.running_statistics:
        raise UsageError(
            f"{task.source.name} is wrapped in {task.running_statistics}, whose statistics would "
            "start afresh in every evaluation, and be missing from the export. Remove it, with any "
            "clipping that follows it: keras-pg normalises observations and returns itself."
        )


def check_settings(config: Settings, task: Task) -> None:
    algorithm, algo, workers, name = (
        config.algorithm,
        config.algo_name,
        config.workers,
        task.source.name,
    )
    one_choice = task.actions.categoricals == task.actions.width == 1
    alone = config.backend == "gymnasium" and task.habits.why_alone
    crowded = f"Copies of {name} cannot share a process: {alone}."
    refusals: Mapping[str, object] = {
        f"{algo} has no critic to complete cut episodes. Use --whole-episodes.": (
            not algorithm.critics and not config.whole_episodes
        ),
        f"--trajectory-return is for reinforce, not {algo}. Leave it out.": (
            config.trajectory_return and algorithm.critics
        ),
        f"{algo} takes the size of its steps from --max-kl, so with 0 it would learn nothing. "
        "Leave it out, or use 0.01.": algorithm.step_rule != "descent" and not config.max_kl,
        "--q-target max needs a single Discrete action. Use --q-target sampled.": (
            config.q_target == "max" and not one_choice
        ),
        f"{crowded} {algo}'s threads would. Use --algo a2c.": alone and algorithm.asynchronous,
        f"{algo} collects in threads, without --workers or --cluster. "
        "Use --async-threads, or --algo a2c.": (
            algorithm.asynchronous and (workers or config.cluster)
        ),
        f"--workers {workers} is more than --num-envs {config.num_envs}. "
        "Give each worker at least one environment.": workers > config.num_envs,
        f"{crowded} Use --num-envs 1, or as many --workers as --num-envs.": (
            alone and config.num_envs > max(workers, 1)
        ),
        f"{name} holds {task.fixed_width} environments and takes no num_envs. Leave "
        "--num-envs out, or give that many for each of --workers.": (
            task.fixed_width and config.num_envs != task.fixed_width * max(workers, 1)
        ),
        "--trajectory-return needs one episode from each start, and agents come and go. "
        "Leave it out.": config.trajectory_return and task.agents > 1,
        "--stop-at is checked at evaluations, and --eval-every 0 has none. Leave one out.": (
            config.stop_at is not None and not config.eval_every
        ),
        "--cluster needs --workers 1 or more.": config.cluster and workers == 0,
        "A worker of a multiprocessing.Pool cannot start workers of its own. Use workers=0.": (
            workers and not config.cluster and not can_start_processes()
        ),
        f"{name} holds something that cannot be sent to another process. "
        f"Create it inside the function, or use {'--num-envs 1' if alone else '--workers 0'}.": (
            (workers or config.cluster) and not can_travel(task.source)
        ),
        "With --memory, a rollout is how far back the gradient can reach, and one step is nothing. "
        "Use --rollout-steps 16 or more.": (
            config.memory != "none" and not config.whole_episodes and config.rollout_steps == 1
        ),
    }
    for message, applies in refusals.items():
        if applies:
            raise UsageError(message)
