"""Training: the loop, its solver and hooks, and the feature cache."""
