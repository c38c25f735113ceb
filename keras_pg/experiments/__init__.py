"""Many runs at once: comparing, tuning, and their statistics and figures."""
