"""Reads users' tables, and turns their columns into features and arms."""
