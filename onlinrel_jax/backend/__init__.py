"""Runs a traced program on many runs at once. It knows nothing of bandits."""
