import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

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
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def plan_of(env, **settings):
    return make_plan({"env": env, **TINY, **settings})


def randomise(agent, size=0.5):
    """Heads start at zero, which would hide most mistakes."""
    rng = np.random.default_rng(0)
    for variable in [*agent.policy.trainable_weights, *agent.critic_variables]:
        variable.assign(size * rng.standard_normal(variable.shape).astype(np.float32))


def assert_same_arrays(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)
