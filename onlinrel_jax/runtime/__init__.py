"""Plays a request: plans it, drives its tiles, and gathers the result."""
