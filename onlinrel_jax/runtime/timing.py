"""Each policy's own time for a decision."""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray

from onlinrel_jax.core.policy import Choice, Feedback, Offer, Policy, Problem
from onlinrel_jax.core.result import SECONDS
from onlinrel_jax.runtime.simulation import Simulation

_SHORTEST_SECONDS = 0.1  # A shorter time is mostly noise, so a brief job is played again.


class _Idle(Policy):
    """Plays some available arm, so that its time is all the environment's and the engine's."""

    def init(self, problem: Problem, key: PRNGKeyArray) -> None:
        return None

    def select(self, state: None, offer: Offer, key: PRNGKeyArray) -> Choice:
        return Choice(offer.available.argmax())

    def update(self, state: None, feedback: Feedback) -> None:
        return None


def seconds_per_decision(simulation: Simulation) -> dict[str, xr.Variable]:
    """Of a simulation that has played each policy apart."""
    request, plan = simulation.request, simulation.plan
    changes: dict[str, Any] = {"policies": {"": _Idle()}, "columns": {}, "played": 0}
    changes |= {"instances": request.instances[: -(-plan.tile // len(request.seeds))]}
    changes |= {"seeds": request.seeds[: plan.tile], "metrics": request.ledger.sums}
    idle = Simulation(
        dataclasses.replace(request, **changes),
        plan.workers,
        plan.tile,
        timed=True,
        backend=plan.choice.backend,
    )
    while idle.seconds["run_seconds"] < _SHORTEST_SECONDS:
        idle.play(idle.request.instances, idle.request.seeds, lambda rounds: None)
    total, shared = (x.busy_seconds / x.decisions for x in (simulation, idle))
    described = {"long_name": "seconds of one core or GPU for a decision and its update"}
    own = xr.Variable(
        "policy", np.maximum(total - shared, 0), described | {"shared": shared.item()}
    )
    return {SECONDS: own}
