"""The operations that are computed from others, in plain JAX. Importing a family registers it."""

from onlinrel_jax.backend.native.rewrites import algebra, calls, functions, gamma, keys, sequences

__all__ = ["algebra", "calls", "functions", "gamma", "keys", "sequences"]
