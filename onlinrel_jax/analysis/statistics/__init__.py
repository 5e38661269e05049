"""Bands, tables and comparisons, with the instance as the unit."""
