"""RLtools, whose C++ trainer steps Gymnasium's environments. It compiles when first run."""

import gymnasium as gym
from rltools import PPO
from timing import report, workload


class Scaled(gym.Wrapper):
    """RLtools needs actions of −1 to 1, and Gymnasium's RescaleAction would slow it down."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.high = env.action_space.high
        self.action_space = gym.spaces.Box(-1, 1, self.high.shape)

    def step(self, action: object) -> tuple:
        return self.env.step(self.high * action)


if __name__ == "__main__":
    work = workload()
    steps = work["num_envs"] * work["rollout_steps"]

    def make() -> gym.Env:
        return Scaled(gym.make(work["env"], disable_env_checker=True))

    trainer = PPO(
        make,
        enable_evaluation=False,
        N_ENVIRONMENTS=work["num_envs"],
        ON_POLICY_RUNNER_STEPS_PER_ENV=work["rollout_steps"],
        N_EPOCHS=work["epochs"],
        BATCH_SIZE=steps // work["minibatches"],
        EPISODE_STEP_LIMIT=make().spec.max_episode_steps,
        STEP_LIMIT=10_000,
    )
    report(trainer.State(0).step, steps)
