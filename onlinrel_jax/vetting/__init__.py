"""Checks users' code before it is played, and names it by what it computes."""
