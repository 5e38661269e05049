"""A label such as "LinUCB(alpha=0.1, ridge=2)" holds a family and its settings."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Label(NamedTuple):
    family: str
    settings: dict[str, float | str]

    @classmethod
    def parsed(cls, text: str) -> "Label":
        """Any other label is a family of its own."""
        if not (match := re.fullmatch(r"(?s)(.+?)\(([\w.]+=.*)\)", text)):
            return cls(text, {})
        pairs = [""]
        for piece in re.split(r", (?=[\w.]+=)", match[2]):
            is_open = pairs[-1].count("(") > pairs[-1].count(")")  # A part has settings too.
            pairs.append(f"{pairs.pop()}, {piece}" if is_open else piece)
        named = (pair.split("=", 1) for pair in pairs[1:])
        return cls(match[1], {name: _value(value) for name, value in named})


def varied(labels: Iterable[Label]) -> list[str]:
    """The settings that differ within some family."""
    values: dict[tuple[str, str], set[float | str]] = {}
    for family, settings in labels:
        for name, value in settings.items():
            values.setdefault((family, name), set()).add(value)
    return list(dict.fromkeys(name for (_, name), own in values.items() if len(own) > 1))


def _value(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
