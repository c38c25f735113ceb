"""What a user can set, where each default comes from, and what changes over a run."""
