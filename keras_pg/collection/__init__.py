"""Running the policy to get experience. Every collector returns the same records."""
