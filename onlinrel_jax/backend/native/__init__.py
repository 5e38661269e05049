"""A compiler from a jaxpr for one run to machine code for many, with a run in each SIMD lane."""
