"""The operations whose code is written directly. Importing a family registers its rules."""

from onlinrel_jax.backend.native.rules import control, indexing, pointwise, reductions, shapes

__all__ = ["control", "indexing", "pointwise", "reductions", "shapes"]
