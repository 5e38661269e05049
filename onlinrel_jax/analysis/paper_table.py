"""The table of a paper: a row for each policy, a column for each problem, and the best in bold."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.files import PathLike, replacing
from onlinrel_jax.analysis.statistics.experiments import check_paired
from onlinrel_jax.analysis.statistics.problems import Results, problems_in
from onlinrel_jax.analysis.statistics.runs import is_better_high
from onlinrel_jax.analysis.statistics.tables import compare, summarize
from onlinrel_jax.analysis.text import decimals, latex_text, markdown_text, metric_name, round_name
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError


@dataclasses.dataclass(frozen=True, repr=False)
class PaperTable:
    """What `paper_table` gives. It prints as Markdown, and a notebook shows it as a table.

    Attributes:
        cells: a row for each `problem` and `policy`, with `mean`, `se` and `bold`.
        caption: what the numbers and the bold mean.
        labels: the text for some policies, which is written as it is given.
    """

    cells: pd.DataFrame
    caption: str
    labels: Mapping[str, str]

    def to_markdown(self) -> str:
        header, *body = self._rows(markdown_text, "**{}**".format, " ± ", "-")
        rows = [header, [":--", *["--:"] * (len(header) - 1)], *body]
        return (
            "".join(f"| {' | '.join(x)} |\n" for x in rows) + f"\n{markdown_text(self.caption)}\n"
        )

    def to_latex(self) -> str:
        """A tabular for the package booktabs, after the caption as a comment."""
        rows = self._rows(latex_text, r"\textbf{{{}}}".format, r"\,$\pm$\,", "$-$")
        header, *body = (" & ".join(row) + r" \\" for row in rows)
        start = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
        table = [start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([f"% {' '.join(latex_text(self.caption).splitlines())}", *table, ""])

    def save(self, path: PathLike) -> None:
        """Write a .tex or a .md file."""
        writers, path = {".tex": self.to_latex, ".md": self.to_markdown}, Path(path).expanduser()
        check_choice("the file's suffix", path.suffix, writers)
        with replacing(path) as scratch:
            scratch.write_text(writers[path.suffix](), encoding="utf-8", newline="")

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()

    def _rows(
        self, escape: Callable[[str], str], bold: Callable[[str], str], between: str, minus: str
    ) -> list[list[str]]:
        def text(name: str) -> str:
            return escape(" ".join(name.splitlines()))

        def cell(row: Any) -> str:
            if pd.isna(row.mean):
                return "stopped" if row.stopped else "not stopped" if row.censored else "n/a"
            both = between.join(_rounded(row.mean, row.se)).replace("-", minus)
            return bold(both) if row.bold else both

        cells = {(x.policy, x.problem): cell(x) for x in self.cells.itertuples()}
        policies, problems = self.cells["policy"].cat.categories, self.cells["problem"].unique()
        body = [
            [self.labels.get(x, text(x)), *(cells.get((x, problem), "") for problem in problems)]
            for x in policies
        ]
        return [["Policy", *map(text, problems)], *body]


def paper_table(
    results: Results,
    *,
    metric: str = "regret",
    level: float = 0.95,
    round: int | None = None,
    higher_is_better: bool | None = None,
    order: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> PaperTable:
    """Policies by problems, as "mean ± se". The best, and any not significantly worse, are bold.

    Each policy is compared with its column's best by `compare`: run by run, and with Holm's
    correction within the column.

    Args:
        results: {problem: result}, or a swept result, or one result.
        metric, level, round: as in `compare`.
        higher_is_better: by default true only of "reward", "stopped" and "covered".
        order: the policies to show and to compare, in this order.
        labels: {policy: text}, which may hold LaTeX or Markdown.
    """
    problems, high = problems_in(results, metric), is_better_high(metric, higher_is_better)
    held = {k: [*map(str, np.atleast_1d(x["policy"]))] for k, x in problems.items()}
    names = list(dict.fromkeys(name for own in held.values() for name in own))
    for name in [*(order or ()), *(labels or ())]:
        check_choice("each of order and labels", name, names)
    shown, columns = list(order or names), []
    for title, result in problems.items():
        own = [name for name in held[title] if name in shown]
        result = result.sel(policy=own) if own != held[title] else result
        if own:
            column = _column(result, high, metric=metric, level=level, round=round)
            columns.append(column.assign(problem=title or metric_name(metric)))
    cells = pd.concat(columns, ignore_index=True)
    cells["policy"] = pd.Categorical(cells["policy"], shown)
    runs = " or ".join(f"{x:,}" for x in cells["runs"].unique())
    caption = (
        f"{metric_name(metric)} at {round_name(cells)}: mean ± standard error of {runs} runs. In "
        f"bold are the {'highest' if high else 'lowest'} and those not significantly worse "
        f"(paired test at {100 * (1 - level):.3g}%, with Holm's correction)."
    )
    if cells["stopped"].any():
        caption += " A policy that stopped before that round in some run is not compared."
    return PaperTable(cells, caption, dict(labels or {}))


def _column(result: xr.Dataset, high: bool, **options: Any) -> pd.DataFrame:
    table = summarize(result, **options)
    check_paired(result, options["metric"])
    table = table.assign(**{name: table.get(name, 0) for name in ("censored", "stopped")})
    table.loc[table["stopped"] > 0, ["mean", "se"]] = np.nan  # Also if it is alone in its column.
    known = table["mean"].dropna()
    if table["runs"].max() == 1:
        raise SettingError("a table of one run has no errors: simulate more")
    bold = [known.idxmax() if high else known.idxmin()] if len(known) else []
    if len(known) > 1:
        tests = compare(result.sel(policy=list(known.index)), baseline=bold[0], **options)
        bold += tests["policy"][tests["p_adjusted"] >= 1 - options["level"]].tolist()
    return table.assign(bold=table.index.isin(bold)).reset_index()


def _rounded(mean: float, se: float) -> list[str]:
    """To one digit of the error, or two if that is a 1 or a 2."""
    if not se > 0:
        return [f"{mean:.4g}", "0"] if se == 0 else [f"{mean:.4g}"]
    places = max(decimals(se) - (f"{se:.1e}"[0] > "2"), 0)
    return [f"{mean:z.{places}f}", f"{se:.{places}f}"]
