"""A run's folder, and each thing that is kept in it."""
