"""Labelled tables: LinUCB beside mabwiser, and a million rows beside a thousand.

python experiments/benchmarks/tables.py PATH/magic04.data
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from mabwiser.mab import MAB, LearningPolicy
from processes import in_new_process, peak_gigabytes

import onlinrel_jax as ol

HORIZON, SEEDS, REPEATS = 5000, 256, 3


def mabwiser_mistakes(table: ol.ClassificationBandit, seed: int) -> int:
    arms = list(range(table.arms))
    bandit = MAB(arms, LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0), seed=seed)
    bandit.fit(arms, [0.0] * len(arms), np.zeros((len(arms), table.rows.shape[1])))
    mistakes = 0
    for row in np.random.default_rng(seed).permutation(len(table.rows))[:HORIZON]:
        context = table.rows[row : row + 1]
        arm = bandit.predict(context)
        right = arm == table.labels[row]
        bandit.partial_fit([arm], [float(right)], context)
        mistakes += not right
    return mistakes


def race(path: Path) -> pd.DataFrame:
    """The two take turns. mabwiser plays one seed a turn, since its seeds share no work."""
    table = ol.ClassificationBandit.from_file(path, label=-1)

    def ours(seed: int) -> float:
        options = {"seeds": SEEDS, "root_seed": seed, "progress": False}
        return ol.simulate(ol.LinUCB(), table, HORIZON, **options)["regret"][..., -1].mean().item()

    programs = {"simulate": (ours, SEEDS), "mabwiser": (lambda x: mabwiser_mistakes(table, x), 1)}
    ours(0)  # Compiles.
    rows = []
    for seed in range(REPEATS):
        for name, (play, runs) in programs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            mistakes = play(seed)
            seconds = np.array([time.perf_counter() - wall, time.process_time() - cpu])
            rows.append((name, mistakes, *(runs * HORIZON / seconds)))
    columns = ["program", "mistakes", "decisions a second", "a CPU second"]
    medians = pd.DataFrame(rows, columns=columns).groupby("program").median()
    return medians.assign(ratio=medians[columns[2]] / medians.loc["mabwiser", columns[2]])


def write_table(path: Path, rows: int) -> None:
    X = np.random.default_rng(0).normal(size=(rows, 50)).round(4)
    frame = pd.DataFrame(X).add_prefix("x").assign(label=X[:, :3].argmax(1))
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, index=False)


def load_and_run(path: Path) -> dict[str, object]:
    began = time.perf_counter()
    table = ol.ClassificationBandit.from_file(path, "label", verbose=False)
    loaded = time.perf_counter() - began
    attrs = ol.simulate(ol.LinUCB(), table, 1000, seeds=64, progress=False).attrs
    seconds = {"compile s": attrs["compile_seconds"], "run s": attrs["run_seconds"]}
    return {"file": path.name, "load s": loaded, **seconds, "peak GB": peak_gigabytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("magic", type=Path, help="magic04.data, from the UCI repository")
    print(race(parser.parse_args().magic).round(0), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        found = []
        for rows, suffix in [(1000, "csv"), (10**6, "csv"), (10**6, "parquet")]:
            in_new_process(write_table, path := Path(folder, f"{rows}.{suffix}"), rows)
            found.append(in_new_process(load_and_run, path))
    print(pd.DataFrame(found).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
