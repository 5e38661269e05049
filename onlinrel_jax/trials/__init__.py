"""Adaptive experiments: what their data say of the arms, and how large one must be."""
