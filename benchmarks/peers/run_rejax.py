"""Rejax, with its whole training loop in one compiled call, and no evaluations."""

import jax
from rejax import PPO
from timing import report, workload

ITERATIONS = 20  # in one call

if __name__ == "__main__":
    work = workload()
    steps = ITERATIONS * work["num_envs"] * work["rollout_steps"]
    algorithm = PPO.create(
        env=work["env"],
        num_envs=work["num_envs"],
        num_steps=work["rollout_steps"],
        num_epochs=work["epochs"],
        num_minibatches=work["minibatches"],
        normalize_observations=True,
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: None)
    train = jax.jit(algorithm.train)
    report(lambda: jax.block_until_ready(train(jax.random.PRNGKey(0))), steps)
