"""Finds good settings."""
