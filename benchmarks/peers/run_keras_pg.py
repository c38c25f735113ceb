from timing import report, workload

import keras_pg

# The peers' algorithm: Adam, one learned std, white noise, and advantages computed once per batch.
AS_THE_PEERS = {
    "algo": "ppo",
    "hidden_sizes": (64, 64),
    "optimizer": "adam",
    "normalise_layers": False,
    "reward_wait": 0,
    "std": "parameter",
    "noise_correlation": 0,
    "entropy_bonus": 0,
    "refresh_advantages": False,
    "learning_rate": 3e-4,
    "steps": 10**12,
}

if __name__ == "__main__":
    config = keras_pg.Config(**AS_THE_PEERS | workload())
    with keras_pg.Trainer(config) as trainer:
        report(trainer.iterate, config.num_envs * config.rollout_steps * trainer.task.agents)
