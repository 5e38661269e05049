"""Where a core's time goes in one OnLinRel decision. Run it on an otherwise idle machine.

python experiments/benchmarks/breakdown.py
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

import onlinrel_jax as ol
from onlinrel_jax.backend.native.backend import Native
from onlinrel_jax.engine.keys import root_words
from onlinrel_jax.runtime.plan import STOPS_PER_CALL
from onlinrel_jax.runtime.request import Request
from onlinrel_jax.runtime.simulation import Simulation

HORIZON, RUNS, TILE = 5000, 1024, 128


class InTurn(ol.Policy):
    """Costs nothing, yet needs every arm's mean and reward."""

    def init(self, problem: ol.Problem, key: jax.Array) -> None:
        return None

    def select(self, state: None, offer: ol.Offer, key: jax.Array) -> ol.Choice:
        return ol.Choice(offer.round % len(offer.available))

    def update(self, state: None, feedback: ol.Feedback) -> None:
        return None


def without_host(policy: ol.Policy) -> Callable[[], Any]:
    """The compiled program alone: one call a tile, with nothing recorded or checked on the way."""
    simulation = Simulation(Request.checked(policy, ol.LinearBandit(), HORIZON), jax.devices())
    backend, indices = Native(TILE), np.arange(TILE, dtype=np.int32)
    (lineup,) = simulation.lineups(backend)
    settings = lineup.settings(simulation.games)
    drawn = backend.mapped(lineup.draw())(
        (settings.environment, root_words(0)), indices, 0 * indices
    )
    tile = backend.mapped(lineup.start())(settings, drawn)
    stops = np.full(STOPS_PER_CALL, HORIZON, np.int32)
    advance = partial(backend.looped(lineup.loop()), settings, *tile, np.int32(0), stops)
    return lambda: [advance() for _ in range(RUNS // TILE)]


def nanoseconds(play: Callable[[], Any]) -> float:
    began = time.process_time()
    play()
    return 1e9 * (time.process_time() - began) / (RUNS * HORIZON)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    given = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    options = {"instances": RUNS, "tile": TILE, "progress": False}
    plays = {
        "random numbers, means and regret": without_host(InTurn()),
        "the policy, with its ties": without_host(ol.OnLinRel()),
        "the host": partial(ol.simulate, ol.OnLinRel(), ol.LinearBandit(), HORIZON, **options),
    }
    # Each does the work of the one before, and more. The first turn compiles.
    turns = [[nanoseconds(play) for play in plays.values()] for _ in range(given.repeats + 1)]
    own = pd.Series(np.diff(np.median(turns[1:], axis=0), prepend=0), list(plays))
    table = pd.DataFrame({"ns a decision": own, "%": 100 * own / own.sum()})
    print(table.to_string(float_format="{:.0f}".format))


if __name__ == "__main__":
    main()
