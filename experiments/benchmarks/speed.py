"""Times `simulate` side by side with the alternatives. Run it on an otherwise idle machine.

python experiments/benchmarks/speed.py
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import batched_numpy
import jax
import mabwiser_loop
import numpy as np
import pandas as pd
import textbook

import onlinrel_jax as ol
from onlinrel_jax.backend.compiling import forget_all


@dataclass
class Contender:
    """A program that returns final regrets [policy, run], and the times that it took."""

    name: str
    play: Callable[[], np.ndarray]
    times: int = 1  # A program that plays one run after another plays one, and its time is scaled.
    wall: list[float] = field(default_factory=list)
    cpu: list[float] = field(default_factory=list)
    first: float = 0.0
    regret: str = ""

    def warm_up(self) -> None:
        forget_all()
        began = time.perf_counter()
        self.regret = ", ".join(f"{mean:.1f}" for mean in self.play().mean(1)[:3])
        self.first = time.perf_counter() - began

    def time(self) -> None:
        wall, cpu = time.perf_counter(), time.process_time()
        self.play()
        self.wall.append(self.times * (time.perf_counter() - wall))
        self.cpu.append(self.times * (time.process_time() - cpu))


def pairs(dim: int, arms: int, horizon: int, runs: int) -> dict[str, tuple[Contender, Contender]]:
    def ours(policies: dict[str, ol.Policy], name: str = "simulate") -> Contender:
        environment = ol.LinearBandit(dim, arms)
        simulate = partial(ol.simulate, policies, environment, horizon, progress=False)
        return Contender(name, lambda: simulate(instances=runs)["regret"].values[:, :, 0, -1])

    def in_textbook(*names: str) -> Contender:
        play = partial(textbook.final_regret, dim=dim, arms=arms, horizon=horizon, runs=runs)
        return Contender("textbook JAX", lambda: np.array([np.asarray(play(x)) for x in names]))

    linucb: dict[str, ol.Policy] = {"LinUCB": ol.LinUCB()}
    return {
        "figure2": (ours(ol.figure2_policies()), in_textbook(*ol.figure2_policies())),
        "onlinrel": (ours({"OnLinRel": ol.OnLinRel()}), in_textbook("OnLinRel")),
        "linucb": (
            ours(linucb),
            Contender("NumPy", lambda: batched_numpy.final_regret(dim, arms, horizon, runs)[None]),
        ),
        "mabwiser": (
            ours(linucb),
            Contender("mabwiser", lambda: mabwiser_loop.final_regret(dim, arms, horizon), runs),
        ),
        "grid": (
            ours(linucb, "one alpha"),
            ours(ol.grid(ol.LinUCB, alpha=np.linspace(1, 4, 16)), "16 alphas"),
        ),
    }


def race(first: Contender, second: Contender, repeats: int) -> pd.DataFrame:
    """The two take turns, so that a slow spell of the machine falls on both."""
    first.warm_up()
    second.warm_up()
    first.play()  # Warming the second up cleared the first's compilation.
    for _ in range(repeats):
        first.time()
        second.time()
    table = pd.DataFrame(
        {
            "program": each.name,
            "first call s": each.first,
            "wall s": np.median(each.wall),
            "CPU s": np.median(each.cpu),
            "mean regret": each.regret,
        }
        for each in (first, second)
    )
    for clock in ("wall", "CPU"):
        table[f"{clock} ratio"] = table[f"{clock} s"] / table[f"{clock} s"][0]
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help="figure2, onlinrel, linucb, mabwiser or grid")
    for name, default in {"dim": 5, "arms": 10, "horizon": 5000, "runs": 1024}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}; {vars(given)}")
    contests = pairs(given.dim, given.arms, given.horizon, given.runs)
    for work in given.work or contests:
        table = race(*contests[work], given.repeats)
        print(f"\n{work}\n{table.to_string(index=False, float_format='{:.2f}'.format)}", flush=True)


if __name__ == "__main__":
    main()
