"""From a rollout to a step: targets, losses, the GradientTape, step rules and critics."""
