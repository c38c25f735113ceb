"""Loading environments, trying them out, and stepping them as one checked batch."""
