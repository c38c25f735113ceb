"""Where actors run: in this process, in workers, or on a Ray cluster."""
