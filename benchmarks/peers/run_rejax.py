import jax
from rejax import PPO
from timing import report, workload

if __name__ == "__main__":
    work = workload()
    algorithm = PPO.create(
        env=work["env"],
        num_envs=work["num_envs"],
        num_steps=work["rollout_steps"],
        num_epochs=work["epochs"],
        num_minibatches=work["minibatches"],
        normalize_observations=True,
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
    )
    state = [algorithm.init_state(jax.random.PRNGKey(0))]
    iteration = jax.jit(algorithm.train_iteration)

    def iterate() -> None:
        state[0] = jax.block_until_ready(iteration(state[0]))

    report(iterate, work["num_envs"] * work["rollout_steps"])
