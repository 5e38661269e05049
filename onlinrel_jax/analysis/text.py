"""Names and numbers as they are printed, in figures and tables alike."""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from onlinrel_jax.core.checks import is_number
from onlinrel_jax.core.result import POLICY_AXIS, attributes_of

_LATEX = {c: rf"\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    # After a row's \\, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "√": r"$\surd$",
}


def _in_formula(letter: str) -> str:
    """pdfLaTeX has no Greek letters outside formulas."""
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return rf"$\{name.capitalize() if letter.isupper() else name}$"


_LATEX |= {letter: _in_formula(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"}


def latex_text(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)


def round_name(table: Any) -> str:
    """The round of a table's rows. Swept horizons each have their own."""
    rounds = table["round"].unique()
    return f"round {rounds[0]:,}" if len(rounds) == 1 else "the last round"


def metric_name(metric: str) -> str:
    return attributes_of(metric)["long_name"].capitalize()


def text_of(value: Any) -> str:
    return f"{value:.{10 if value % 1 == 0 else 6}g}" if is_number(value) else str(value)


def title_of(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.removeprefix(POLICY_AXIS)}={text_of(x)}" for name, x in values.items())


def decimals(standard_error: float) -> int:
    """Enough to show two digits of the standard error."""
    if not 0 < standard_error < math.inf:
        return 2
    return min(max(1 - int(f"{standard_error:.1e}".partition("e")[2]), 0), 8)
