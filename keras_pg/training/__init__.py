"""One run: planning it, the Trainer, and the outer loop with its hooks."""
