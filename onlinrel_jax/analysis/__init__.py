"""Bands, tables, plots and files, all computed from result Datasets."""
