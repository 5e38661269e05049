"""How each policy looks. A label keeps its look in every figure of a process."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onlinrel_jax.analysis.text import latex_text
from onlinrel_jax.core.checks import check_choice
from onlinrel_jax.core.errors import SettingError

# Okabe and Ito's palette without its yellow, and then five of Paul Tol's muted colours.
_COLOURS = (
    *("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#882255", "#999933", "#332288", "#888888", "#117733"),
)
# Markers alone keep twelve apart in grey. With five kinds of dashes, 60 pass before a pair repeats.
_MARKERS = "os^Dv*XP<>ph"
_DASHES = ("-", "--", "-.", ":", (0, (4, 1, 1, 1, 1, 1)))

_numbers: dict[str, int] = {}
_chosen: dict[str, dict[str, Any]] = {}


def set_styles(policies: Iterable[str] | Mapping[str, Mapping[str, Any]] = ()) -> None:
    """Forget the looks that labels have had so far, and give these theirs, in this order.

    Otherwise a label gets its look when it is first drawn. Call this at the top of a script to have
    the same looks whichever figures are drawn. A dict also gives matplotlib's line properties.

    Example:
        >>> import onlinrel_jax as ol
        >>> ol.set_styles({"Mine": {"color": "crimson", "linewidth": 2}, "LinUCB": {}})
    """
    labels = [policies] if isinstance(policies, str) else list(policies)
    own = policies if isinstance(policies, Mapping) else {}
    if not all(isinstance(x, Mapping) for x in own.values()):
        raise SettingError("each style must be a dict of line properties, such as {'color': 'red'}")
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    _numbers.clear()
    _chosen.clear()
    _chosen.update({label: normalize_kwargs(dict(x), Line2D) for label, x in own.items()})
    styles_of(labels)


def styles_of(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Line properties for labels that are drawn together."""
    count = len(_COLOURS)
    for label in labels:
        if label not in _numbers:  # It takes a colour that is free here, and little used elsewhere.
            here = Counter(_numbers[x] % count for x in labels if x in _numbers)
            uses = Counter(number % count for number in _numbers.values())
            colour = min(range(count), key=lambda x: (here[x], uses[x]))
            _numbers[label] = colour + count * uses[colour]
    return {label: style(_numbers[label]) | _chosen.get(label, {}) for label in labels}


def style(number: int) -> dict[str, Any]:
    """If matplotlib has been given a cycle of properties, that comes before ours."""
    import matplotlib

    look = {
        "color": _COLOURS[number % len(_COLOURS)],
        "linestyle": _DASHES[number % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 0.7 * matplotlib.rcParams["lines.markersize"],
    }
    cycle = matplotlib.rcParams["axes.prop_cycle"]
    is_default = cycle == matplotlib.rcParamsDefault["axes.prop_cycle"]
    return look if is_default else look | list(cycle)[number % len(cycle)]


@dataclasses.dataclass(frozen=True)
class Looks:
    """What one figure's arguments say of its policies."""

    order: Sequence[str] | None = None
    colors: Mapping[str, Any] | None = None
    labels: Mapping[str, str] | None = None

    def of(self, names: Iterable[Any]) -> dict[str, dict[str, Any]]:
        """The line properties of those that are drawn, in their order."""
        names = list(dict.fromkeys(map(str, names)))
        for setting, given in vars(self).items():
            for name in given or ():
                check_choice(f"each of {setting}", name, names)
        styles, colors, labels = styles_of(names), self.colors or {}, self.labels or {}
        return {
            name: {"label": as_typed(name)}
            | styles[name]
            | ({"color": colors[name]} if name in colors else {})
            | ({"label": labels[name]} if name in labels else {})
            for name in self.order or names
        }


def as_typed(text: str) -> str:
    """For matplotlib to show as it is: that knows one kind of line break, and $ starts maths."""
    import matplotlib

    text = "\n".join(text.splitlines())
    return latex_text(text) if matplotlib.rcParams["text.usetex"] else text.replace("$", r"\$")
