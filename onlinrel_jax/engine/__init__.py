"""Plays policies on an environment. It names no policy and no environment."""
