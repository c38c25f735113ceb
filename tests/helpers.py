import math
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import keras_pg
from keras_pg.backend import tf
from keras_pg.collection.collector import Collector
from keras_pg.collection.evaluation import Evaluator
from keras_pg.collection.rollout import Request
from keras_pg.learning.agent import Agent
from keras_pg.runs.checkpoints import load_latest
from keras_pg.settings.schedule import Schedule
from keras_pg.training.plan import make_plan

ROOT = Path(__file__).parent.parent
ENVIRONMENTS = ROOT / "tests" / "environments.py"
COMMAND = [sys.executable, "-m", "keras_pg"]

# Settings that compile and finish quickly.
TINY = {
    "num_envs": 4,
    "rollout_steps": 16,
    "epochs": 1,
    "minibatches": 1,
    "hidden_sizes": [8],
    "workers": 0,
}
BRIEF = TINY | {"steps": 256, "eval_episodes": 4, "video": False}


def flags(settings):
    arguments = []
    for name, value in settings.items():
        name = name.replace("_", "-")
        if isinstance(value, bool):
            arguments.append(f"--{name}" if value else f"--no-{name}")
        else:
            arguments += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return arguments


def run_command(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def start_command(*arguments):
    """In a process group of its own, as a shell would start it."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def code_blocks(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"```(python|bash)\n(.*?)```", text, re.DOTALL)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def plan_of(env, **settings):
    return make_plan({"env": env, **TINY, **settings})


def agent_for(plan):
    return Agent(plan.blueprint, plan.config)


def agent_of(env, **settings):
    return agent_for(plan_of(env, **settings))


def randomise(agent, size=0.5):
    """Heads and the normaliser's scale start at zero, which would hide most mistakes."""
    rng = np.random.default_rng(0)
    for variable in agent.trainable(*agent.parts):
        variable.assign(size * rng.standard_normal(variable.shape).astype(np.float32))
    if (scale := agent.variables.get("normaliser/scale")) is not None:
        scale.assign(rng.uniform(0.5, 1, scale.shape))
    return agent


def collect(plan, iterations=1, seconds=math.inf, between=lambda: None, correlation=0):
    collector = Collector(plan.task, plan.config, agent_for(plan))
    try:
        return [
            (between(), collector.collect(Request(i, correlation, seconds)))[1]
            for i in range(iterations)
        ]
    finally:
        collector.close()


def play(plan, count, side_by_side=16, **options):
    """With an untrained policy."""
    evaluator = Evaluator(plan.task, 0, side_by_side=side_by_side)
    return evaluator(agent_for(plan).snapshot(), count, **options)


def weighed(update, rollout, critic_states=None):
    """The batch that the first gradient step would see, computed eagerly."""
    rollout = tf.nest.map_structure(tf.constant, rollout)
    dials = tf.constant(Schedule(1).dials(update.settings, 0), tf.float32)
    batch, seen, *_ = update.begin(rollout, dials, critic_states or {})
    batch = batch._replace(old_log_pi=update.as_it_acted(seen, tf.constant([0]))[0])
    noise = tf.ones((len(rollout.stops.times), update.agent.blueprint.actions.noise_width))
    weights, targets, cells, _ = update.weighing(rollout, seen, noise)
    return batch._replace(weights=weights, targets=targets, cells=batch.cells | cells)


def learn(env, episodes=50, **settings):
    """Trains without a run's folder. Gives the last policy's score, and all metrics."""
    fast = {"num_envs": 64, "rollout_steps": 1, "steps": 10_000, "learning_rate": 0.03}
    with keras_pg.Trainer(keras_pg.Config(env=env, **TINY | fast | settings)) as trainer:
        history = []
        while trainer.steps < trainer.config.steps:
            history.append(trainer.iterate())
    played = Evaluator(trainer.plan.eval_task, 0, side_by_side=16)(trainer.policy(), episodes)
    return played.score()["return_mean"], history


def latest(run):
    return load_latest(Path(run, "checkpoints"))[0]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def arrays_of(record):
    """Those of a rollout, by their path in it."""
    parts = record._asdict() if isinstance(record, tuple) else record
    if not isinstance(parts, dict):
        return {"": parts}
    return {f"{key}/{at}": a for key, part in parts.items() for at, a in arrays_of(part).items()}


def assert_same_arrays(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
