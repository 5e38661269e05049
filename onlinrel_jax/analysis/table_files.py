"""Tables as CSV, Markdown and LaTeX. In each, a label stays the text that was typed."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from onlinrel_jax.analysis.files import replacing
from onlinrel_jax.analysis.text import decimals, latex_text, markdown_text, text_of

# These columns say what the numbers are. In print they make a caption, unless they vary.
_DESCRIPTIVE = ("metric", "round", "band", "level", "correction", "runs", "instances", "seeds")
_MEASURED = ("mean", "estimate", "difference", "se", "low", "high", "median")


def to_csv(table: pd.DataFrame) -> str:
    """Every digit. A spreadsheet would run text such as =A1, so that gets an apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell

    # Python quotes a cell for the characters of the line ending alone, so that has both at first.
    parts = table.map(inert).to_csv(index=False, lineterminator="\r\n").split('"')
    parts[::2] = [outside_quotes.replace("\r\n", "\n") for outside_quotes in parts[::2]]
    return '"'.join(parts)


def to_markdown(table: pd.DataFrame) -> str:
    rows, numeric, caption = _printed(table, markdown_text)
    rows.insert(1, ["--:" if right else ":--" for right in numeric])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{caption}\n"


def to_latex(table: pd.DataFrame) -> str:
    """A tabular that needs no package."""
    rows, numeric, caption = _printed(table, latex_text)
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    columns = "".join("r" if right else "l" for right in numeric)
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {caption}}} \\",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {".csv": to_csv, ".md": to_markdown, ".tex": to_latex}


def save_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_text(FORMATS[path.suffix](table), encoding="utf-8", newline="")


def _printed(
    table: pd.DataFrame, escape: Callable[[str], str]
) -> tuple[list[list[str]], list[bool], str]:
    """The header and the rows as text, which columns hold numbers, and a caption."""
    constant = [name for name in _DESCRIPTIVE if name in table and table[name].nunique() == 1]
    caption = ", ".join(f"{name}: {text_of(table[name].iloc[0])}" for name in constant)
    table = table.drop(columns=constant)

    def cell(row: dict[str, Any], name: str) -> str:
        if pd.isna(row[name]):
            return ""
        if name in _MEASURED:
            return f"{row[name]:.{decimals(row['se'])}f}"
        if name in ("p_value", "p_adjusted"):
            return f"{row[name]:.2g}" if row[name] >= 1e-16 else escape("<1e-16")
        return escape(" ".join(text_of(row[name]).splitlines()))

    body = [[cell(row, name) for name in table] for row in table.to_dict("records")]
    numeric = [pd.api.types.is_numeric_dtype(table[name]) for name in table]
    return [[escape(name) for name in table], *body], numeric, escape(caption)
