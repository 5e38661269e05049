"""The confidence level that OnLinRel, LinRel and SupLinRel share."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float

from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.defaults import Excess, excess
from onlinrel_jax.core.policy import Problem


def check_confidence(delta: float, width_scale: float) -> None:
    check_number("delta", delta, above=0, below=1)
    check_number("width_scale", width_scale, at_least=0)


def excess_of_beta(problem: Problem, width_scale: float) -> Excess:
    """β holds for noise of scale up to 1/√2, and the rest of a width for ‖θ‖ up to 1."""
    of_noise = excess(width_scale, problem.noise_scale, math.sqrt(2))
    return Excess(of_noise, excess(width_scale, problem.linear_norm))


def beta(problem: Problem, delta: float) -> Float[Array, ""]:
    """β = sqrt(ln(2TK/δ)). 2TK stays a Python int, since it can overflow 32 bits."""
    return jnp.sqrt(math.log(2 * problem.horizon * problem.arms) - jnp.log(delta))
