"""Pure functions, one equation each. Shapes: T steps, N environments, B rows of a batch."""
