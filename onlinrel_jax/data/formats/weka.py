"""ARFF, which is Weka's format. liac-arff reads the values, once the declarations are plain."""

import re

import pandas as pd

from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.formats.source import Content, Source

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(
    rf"""@attribute\s+(?P<name>{_QUOTED}|[^\s{{'"][^\s{{]*+)\s*"""
    rf"""(?P<kind>\{{(?:{_QUOTED}|[^}}])*+\}}|(?:numeric|real|integer|string|date)\b)""",
    re.IGNORECASE,
)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_COMMENT = re.compile(rf"({_QUOTED})|\s+%.*")
_WEIGHT = re.compile(r"[,\s]\{\s*[\d.]+\s*\}$")
# The library would cut an integer's decimals off, as Weka does not, and it knows no dates.
_TOLD = {"integer": "numeric", "date": "string"}
_DTYPES = {"numeric": float, "real": float, "integer": float, "string": "category", "date": object}


def read(source: Source) -> Content:
    import arff

    with source.opened() as file:
        lines = [line.strip() for line in file]
    if not any(lines):
        raise SettingError("it is empty")
    kinds: dict[str, str] = {}
    for index, line in enumerate(lines):
        if (start := line[:10].lower()).startswith("@data"):
            rest = enumerate(lines[index + 1 :], start=index + 2)
            lines[index + 1 :] = [_plain_row(row, number) for number, row in rest]
            break
        if start.startswith("@relation"):
            lines[index] = "@relation table"
        elif start == "@attribute":
            name, kind = _declared(line, index + 1)
            if name in kinds:
                raise SettingError(f"line {index + 1:,} declares {shown(name)} again")
            # The library misplaces the end of a quoted name, so it gets a number for each.
            lines[index], kinds[name] = f"@attribute {index} {_TOLD.get(kind, kind)}", kind
    rows = arff.load(lines)["data"]
    table = pd.DataFrame(rows, range(1, len(rows) + 1), [*kinds])
    nominal = pd.CategoricalDtype(ordered=True)
    return Content(table.astype({name: _DTYPES.get(x, nominal) for name, x in kinds.items()}), [])


def _plain_row(row: str, number: int) -> str:
    """Weka also takes tabs or spaces between values, and a comma or a comment after them."""
    if row.startswith("%"):
        return ""
    row = _COMMENT.sub(lambda found: found[1] or "", row) if "%" in row else row
    if row.endswith("}") and _WEIGHT.search(row):
        raise SettingError(f"line {number:,} ends in a weight, and those are not read: remove them")
    if row.startswith("{") or ("," in row and "\t" not in row):
        return row.removesuffix(",")
    return ",".join(_VALUE.findall(row))


def _declared(line: str, number: int) -> tuple[str, str]:
    """The name and the kind. What follows them is a range, a date's format or a comment."""
    if not (found := _ATTRIBUTE.match(line)):
        raise SettingError(
            f"line {number:,} must declare a name, in quotes if it has spaces, and then numeric, "
            f"real, integer, string, date or {{values}}; it is {shown(line)}"
        )
    name, kind = found["name"], found["kind"]
    name = re.sub(r"""\\(['"%\\])""", r"\1", name[1:-1]) if name[0] in "'\"" else name
    return name, kind if kind[0] == "{" else kind.lower()
