"""Whole experiments, from their settings to the files for a paper."""
