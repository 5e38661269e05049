import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import result_of

SHARED, OWN = np.array([-3, 3, -3, 3.0]), np.array([-1, 1, 1, -1.0])
LABELS = ["A", "B_θ", "C"]
# B is always a little behind A, and C more on average, but not reliably.
FIRST = result_of(
    np.reshape([10 + SHARED, 10.1 + SHARED + OWN / 100, 10.5 + OWN], (3, 4, 1, 1)), LABELS
)
SECOND = result_of(np.reshape([-1234.56 + OWN, 2000 + 100 * OWN], (2, 4, 1, 1)), ["C", "A"])


def test_the_best_and_those_not_significantly_worse_are_bold():
    table = ol.paper_table({"d & K": FIRST, "two": SECOND})
    assert table.to_markdown().splitlines()[:5] == [
        r"| Policy | d \& K | two |",
        "| :-- | --: | --: |",
        "| A | **10.0 ± 1.7** | 2000 ± 58 |",
        r"| B\_θ | 10.1 ± 1.7 |  |",
        "| C | **10.5 ± 0.6** | **-1234.6 ± 0.6** |",
    ]


def test_latex_is_booktabs(tmp_path):
    ol.paper_table(SECOND, higher_is_better=True, labels={"A": "$A_1$"}).save(tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text().splitlines()[1:] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Policy & Cumulative regret \\",
        r"\midrule",
        r"C & $-$1234.6\,$\pm$\,0.6 \\",
        r"$A_1$ & \textbf{2000\,$\pm$\,58} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert "the highest and those" in (tmp_path / "t.tex").read_text().splitlines()[0]
    assert r"B\_$\theta$ &" in ol.paper_table(FIRST).to_latex()
    assert r"& $\Delta$ = 1 \\" in ol.paper_table({"Δ = 1": FIRST}).to_latex()


def test_a_policy_that_has_not_always_stopped_has_no_mean():
    times = result_of(np.reshape([1, np.inf, 5, 7], (2, 2, 1, 1))).rename(regret="stopping_time")
    rows = ol.paper_table(times, metric="stopping_time").to_markdown().splitlines()
    assert rows[2:4] == ["| A | not stopped |", "| B | **6.0 ± 1.0** |"]
    with pytest.raises(ol.SettingError, match="one run has no errors"):
        ol.paper_table(FIRST.isel(instance=[0]))
