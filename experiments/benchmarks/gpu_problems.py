"""The loops that the two benchmarks for an absent GPU compile."""

import argparse
from typing import Any

import jax
import numpy as np

import onlinrel_jax as ol
from onlinrel_jax.backend.protocol import Loop
from onlinrel_jax.policies.catalog import POLICIES
from onlinrel_jax.runtime.plan import STOPS_PER_CALL
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulation import Simulation

HORIZON = 5000


def parser_of_policies(description: str) -> argparse.ArgumentParser:
    def policy(name: str) -> str:
        if name not in (*POLICIES, "Figure2"):
            raise argparse.ArgumentTypeError(f"neither Figure2 nor one of {', '.join(POLICIES)}")
        return name

    parser, usual = (
        argparse.ArgumentParser(description=description),
        "OnLinRel LinUCB LinTS Figure2",
    )
    parser.add_argument("policies", nargs="*", type=policy, default=usual.split())
    parser.add_argument("--shape", nargs=2, type=int, default=(5, 10), metavar=("D", "K"))
    parser.add_argument("--fixed-arms", action="store_true")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--json", action="store_true")
    return parser


def loop_and_shapes(name: str, backend: Any, given: argparse.Namespace) -> tuple[Loop, Any]:
    """The loop that `simulate` would run, and the shapes of its arguments."""
    policies = list(ol.figure2_policies().values()) if name == "Figure2" else [POLICIES[name]()]
    needs = policies[0].problem_needs()  # The problem is changed only as far as they ask.
    clicks = {"noise": "bernoulli", "link": "logistic"} if ol.Need.UNIT_REWARDS in needs else {}
    is_fixed = given.fixed_arms or ol.Need.FIXED_ARMS in needs
    environment = ol.LinearBandit(*given.shape, fixed_arms=is_fixed, **clicks)
    request = Request.checked(policies, environment, HORIZON, dtype=given.dtype)
    simulation = Simulation(request, jax.devices(), backend="xla")
    (lineup,) = simulation.lineups(backend, [range(len(policies))])
    stops = np.int32(0), np.zeros(STOPS_PER_CALL, np.int32)
    return lineup.loop(), (lineup.settings(simulation.games), *lineup.shapes(backend.tile), *stops)
