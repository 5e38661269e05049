"""Programs as JAX has traced them. This knows nothing of bandits."""
