"""What a notebook's edits cost, with six baselines and a class of one's own. Use an idle machine.

python experiments/benchmarks/edits.py
"""

import time
from typing import Any

import jax
import own_policies

import onlinrel_jax as ol

SIX = [ol.LinUCB(), ol.LinTS(), ol.OnLinRel(), ol.LinRel(), ol.SupLinRel(), ol.EpsilonGreedy()]


def cell(alpha: float) -> ol.Policy:
    class Mine(own_policies.OwnLinUCB):
        def scores(self, state: Any, offer: ol.Offer, key: jax.Array) -> jax.Array:
            estimate, width = self.bounds(state, offer)
            return estimate + alpha * width

    return Mine()


def wait(edit: str, policies: list[ol.Policy], horizon: int = 2000, instances: int = 256) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    labelled = {str(number): policy for number, policy in enumerate(policies)}
    ol.simulate(labelled, ol.LinearBandit(), horizon, instances=instances, progress=False)
    print(f"{edit:36}{time.perf_counter() - wall:8.1f}{time.process_time() - cpu:8.1f}")


if __name__ == "__main__":
    print(f"{'':36}  wall s   CPU s")
    wait("the first call", [*SIX, cell(1)])
    wait("the class defined again", [*SIX, cell(1)])
    wait("fewer runs", [*SIX, cell(1)], instances=100)
    wait("a new horizon", [*SIX, cell(1)], horizon=3000)
    wait("the class edited", [*SIX, cell(2)])
    wait("  such a class alone", [cell(3)])
    wait("GPUCB added", [*SIX, cell(2), ol.GPUCB()])
    wait("  such a policy alone", [ol.OFUL()])
