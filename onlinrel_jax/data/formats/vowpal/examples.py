"""What the text and the JSON share: labels, the names of features, and the table that they make."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.data.columns import check_width
from onlinrel_jax.data.formats.source import Content
from onlinrel_jax.data.levels import spelt_alike

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ROLES = ("label", "arm", "reward", "propensity", "available")
_MOST_NUMBERS = 2**28


class Features(defaultdict[str, float]):
    """One that is given twice adds up, and one that is left out is 0."""

    def __init__(self) -> None:
        super().__init__(float)

    def add(self, space: str, name: str, value: float = 1.0) -> None:
        if name.isascii() and name.isdigit():  # It is an index, so 01 is 1.
            name = name.lstrip("0") or "0"
        self[f"{space}^{name}" if space or name in _ROLES else name] += value


class Example(NamedTuple):
    line: int
    outcome: dict[str, Any]  # By role. Empty if there is no label.
    features: Features
    of_arms: Sequence[Features] = ()


def as_number(text: Any) -> float:
    if NUMBER.fullmatch(str(text)) and math.isfinite(number := float(text)):
        return number
    raise SettingError(f"{shown(text)} is not a number")


def classes_in(label: Sequence[str]) -> dict[str, Any]:
    """`label` holds the words before the first bar, without the tag."""
    if len(label) > 2 or (len(label) == 2 and as_number(label[1]) != 1):
        raise SettingError(
            f"its label is {shown(' '.join(label))}, and importance weights are not read: remove "
            "them, or write several classes as 1,2"
        )
    return {"label": label[0].split(",")} if label else {}


def decision_in(label: Sequence[str]) -> dict[str, Any]:
    """Several actions are those on offer. The first with a probability is the one played."""
    actions = [word.split(":") for word in label]
    played = [action for action in actions if len(action) == 3]
    if (widest := max(map(len, actions), default=0)) not in (0, 1, 3):
        raise SettingError(
            f"its label is {shown(' '.join(label))}, and the action that was played must be given "
            "as action:cost:probability"
            + ". Cost-sensitive labels are not read: give them as a table of rewards"
            * (widest < 3)
        )
    if not played:
        return {}
    arm, cost, chance = next((x for x in played if as_number(x[2]) > 0), played[0])
    outcome = {"arm": arm, "reward": 0 - as_number(cost), "propensity": as_number(chance)}
    return outcome | ({"available": [x[0] for x in actions]} if len(actions) > 1 else {})


def choice_among(outcomes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """From each candidate's own label. An arm is then a place in their list."""
    played = [place for place, outcome in enumerate(outcomes) if outcome]
    if len(played) > 1:
        raise SettingError(
            f"{len(played)} candidates of this decision have a label, and only one was played; "
            "in text, a blank line must follow each decision"
        )
    if not played:
        return {}
    return outcomes[played[0]] | {"arm": played[0], "available": [*range(len(outcomes))]}


def content_of(found: Iterable[Example], advice: str) -> Content:
    """`advice` says how the format writes a label."""
    examples, unlabelled = list[Example](), list[int]()
    names, of_arms = dict[str, float](), dict[str, float]()
    for example in found:
        if not example.outcome:
            unlabelled.append(example.line)
            continue
        examples.append(example)
        names |= example.features
        for features in example.of_arms:
            of_arms |= features
        check_width(len(names) + len(of_arms))
        if _kind(example) != _kind(examples[0]):
            raise SettingError(f"line {example.line:,} has another kind of label than the first")
    if not examples:
        raise SettingError(f"no example has a label: {advice}" if unlabelled else "it is empty")
    table, roles = _table(examples, [*names], [*of_arms])
    remarks = []
    if unlabelled:
        remarks += [
            f"skipped {len(unlabelled):,} row(s) with no label, from line {unlabelled[0]:,}"
        ]
    if twins := spelt_alike(names) or spelt_alike(of_arms):
        remarks += [f"the features {shown(twins)} stay apart, as they do in Vowpal Wabbit"]
    return Content(table, remarks, roles)


def _kind(example: Example) -> tuple[bool, bool]:
    return "label" in example.outcome, bool(example.of_arms)


def _table(
    examples: list[Example], names: list[str], of_arms: list[str]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    arms = max(len(x.of_arms) for x in examples)
    if (numbers := len(examples) * (len(names) + arms * len(of_arms))) > _MOST_NUMBERS:
        raise SettingError(f"it has {numbers:,} numbers, and the limit is {_MOST_NUMBERS:,}")
    lines = [x.line for x in examples]
    outcomes = pd.DataFrame([x.outcome for x in examples], lines)
    shared = pd.DataFrame(_dense([x.features for x in examples], names), lines, names)
    roles: dict[str, Any] = {role: role for role in outcomes}
    if "arm" in roles:
        roles["features"] = names
    if "available" in roles:  # A line that lists no arms offers them all.
        every = [*{*outcomes["arm"], *outcomes["available"].explode().dropna()}]
        outcomes["available"] = [x.outcome.get("available", every) for x in examples]
    if of_arms:
        padded = [x for one in examples for x in [*one.of_arms, *[Features()] * arms][:arms]]
        roles["arm_features"] = _dense(padded, of_arms).reshape(len(examples), arms, -1)
        roles["combine"] = "product"  # An arm's place in the list says nothing about it.
    return outcomes.join(shared), roles


def _dense(rows: list[Features], names: list[str]) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)}
    dense = np.zeros((len(rows), len(places)))
    for row, features in zip(dense, rows, strict=True):
        row[[places[name] for name in features]] = [*features.values()]
    return dense
