"""Figures of runs: their curves, and maps of a policy."""
