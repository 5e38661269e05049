"""A log of a million rows and 30 arms: from the CSV file to the four estimates.

Each target is judged in a process of its own, and the peak of memory is that whole process's.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import in_new_process, peak_gigabytes
from scipy.special import expit, softmax

import onlinrel_jax as ol

ROWS, ARMS, DIM = 1_000_000, 30, 10
NAMES = [f"x{index}" for index in range(DIM)]


def write_log(path: Path) -> None:
    generator = np.random.default_rng(0)
    x = generator.normal(size=(ROWS, DIM)).round(4)
    scores = x @ generator.normal(size=(DIM, ARMS)) / DIM**0.5
    chances = softmax(0.5 * scores, axis=1)
    arm = (generator.random((ROWS, 1)) > chances.cumsum(1)[:, :-1]).sum(1)
    played = np.arange(ROWS), arm
    click = 1 * (generator.random(ROWS) < expit(scores[played] - 3))
    frame = pd.DataFrame(x, columns=NAMES).assign(arm=arm, click=click, p=chances[played])
    frame.to_csv(path, index=False)


def judge(path: Path, name: str) -> dict[str, object]:
    began = time.perf_counter()
    columns = {"arm": "arm", "reward": "click", "propensity": "p", "features": NAMES}
    log = ol.LoggedBandit.from_file(path, verbose=False, **columns)
    loaded = time.perf_counter()
    target = np.full((ROWS, ARMS), 1 / ARMS) if name == "an array" else getattr(ol, name)()
    value = ol.estimate_value(target, log).loc["dr"]
    seconds = {"load s": loaded - began, "estimate s": time.perf_counter() - loaded}
    return {"target": name, **seconds, "peak GB": peak_gigabytes(), **value[["mean", "se"]]}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_log, path := Path(folder, "log.csv"))
        found = [in_new_process(judge, path, name) for name in ("an array", "LinUCB", "LinTS")]
    print(pd.DataFrame(found).to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
