"""Logs, outside the replay."""
