"""`best_arm` gives an arm's share of a tie, which is its probability only if no score is random."""

import dataclasses
from typing import Any

import jax
from jax.extend.core import JaxprEqn, jaxprs_in_params
from jaxtyping import PRNGKeyArray

from onlinrel_jax.core.policy import Choice, Offer
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.jaxprs import Marks, equations, marks_on, spread
from onlinrel_jax.engine.packing import Packed


def select(hashed: Packed, state: Any, offer: Offer, key: PRNGKeyArray) -> Choice:
    """A choice, without its probability if that comes from a tie among random scores."""
    policy = hashed.unpack()
    choice = protocol.select(policy, state, offer, key)
    if not hashed.code or choice.probability is None:
        return choice
    program = jax.make_jaxpr(lambda key: protocol.select(policy, state, offer, key).probability)
    (marks,) = spread(program(key).jaxpr, marks_on((key, "key")), _through_a_tie)
    return dataclasses.replace(choice, probability=None) if "unknown" in marks else choice


def _through_a_tie(equation: JaxprEqn, marks: Marks) -> Marks:
    inner = (x for own in jaxprs_in_params(equation.params) for x in equations(own))
    within = () if equation.primitive.name == "jit" else inner  # `spread` looks into a jit.
    shares = any(x.params.get("name") == "share_of_tie" for x in (equation, *within))
    return marks | {"unknown"} if shares and marks else marks
