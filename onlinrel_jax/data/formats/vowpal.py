"""Vowpal Wabbit's text, with labels or logged decisions, and its decision service's JSON logs.

A reward is minus the cost. A feature that a line leaves out is 0.
"""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.data.columns import check_width
from onlinrel_jax.data.formats.source import Content, Source

Features = Counter[str]
_ROLES = ("label", "arm", "reward", "propensity", "available")
_MOST_NUMBERS = 2**28


class _Example(NamedTuple):
    line: int
    outcome: dict[str, Any]  # By role.
    features: Features
    of_arms: list[Features]


def read_text(source: Source) -> Content:
    with source.opened() as file:
        return _content(_text_examples(enumerate(file, start=1)))


def read_json(source: Source) -> Content:
    with source.opened() as file:
        return _content(_event(n, line) for n, line in enumerate(file, start=1) if line.strip())


def _text_examples(lines: Iterable[tuple[int, str]]) -> Iterator[_Example]:
    """A line each; or if arms have features, a line for each arm and then a blank one."""
    for blank, group in itertools.groupby(lines, lambda x: not x[1].strip()):
        block = [] if blank else [_line(*x) for x in group]
        if any(not labels or labels == ["shared"] for _, labels, _ in block):
            with at(f"line {block[0][0]:,}"):
                yield _of_several_lines(block)
        else:
            for number, labels, features in block:
                with at(f"line {number:,}"):
                    yield _Example(number, _outcome(labels), features, [])


def _line(number: int, line: str) -> tuple[int, list[str], Features]:
    start, *namespaces = line.split("|")
    if not namespaces:
        raise SettingError(f"line {number:,} has no |, so it is not Vowpal Wabbit's text")
    labels = start.split()
    if len(labels) > 1 and (labels[-1].startswith("'") or not start[-1].isspace()):
        labels.pop()  # A tag.
    features: Features = Counter()
    with at(f"line {number:,}"):
        for text in namespaces:
            words = text.split()
            space, scale = _weighted(words.pop(0)) if text[:1].strip() else ("", 1.0)
            for name, value in map(_weighted, words):
                features[_name(space, name)] += scale * value  # type: ignore[assignment]
    return number, [x for x in labels if not x.startswith("'")], features


def _weighted(word: str) -> tuple[str, float]:
    name, colon, value = word.partition(":")
    return name, _number(value) if colon else 1.0


def _number(text: Any) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except (TypeError, ValueError):
        pass
    raise SettingError(f"{shown(text)} is not a number")


def _name(space: str, name: str) -> str:
    return f"{space}^{name}" if space or name in _ROLES else name


def _outcome(labels: list[str]) -> dict[str, Any]:
    if len(labels) == 1 and ":" not in labels[0]:
        return {"label": labels[0].split(",")}
    played = [label.split(":") for label in labels if ":" in label]
    if [*map(len, played)] != [3]:
        raise SettingError(
            f"its label is {shown(' '.join(labels))}, and only a class, classes with commas "
            "between them, and action:cost:probability are read"
        )
    ((arm, cost, chance),) = played
    offered = [label.partition(":")[0] for label in labels]
    outcome = {"arm": arm, "reward": 0 - _number(cost), "propensity": _number(chance)}
    return outcome | ({"available": offered} if len(offered) > 1 else {})


def _of_several_lines(block: list[tuple[int, list[str], Features]]) -> _Example:
    shared = block[0][2] if block[0][1] == ["shared"] else None
    arms = block[shared is not None :]
    played = [index for index, (_, labels, _) in enumerate(arms) if labels]
    if len(played) != 1 or "arm" not in (outcome := _outcome(arms[played[0]][1])):
        raise SettingError(
            "a line has no label. If these lines are one decision, exactly one of them must have "
            "action:cost:probability, and a blank line must follow"
        )
    outcome |= {"arm": played[0], "available": [*range(len(arms))]}
    return _Example(block[0][0], outcome, shared or Counter(), [x for _, _, x in arms])


def _event(number: int, line: str) -> _Example:
    with at(f"line {number:,}"):
        try:
            event = json.loads(line)
            cost, chance = event["_label_cost"], event["_label_probability"]
            arm, context, arms = event["_labelIndex"], event["c"], event["c"]["_multi"]
        except (ValueError, KeyError, TypeError) as error:
            raise SettingError(
                "it is no JSON event with _label_cost, _label_probability, _labelIndex and c._multi"
            ) from error
        if event.get("pdrop") or event.get("_skipLearn"):
            raise SettingError("events with pdrop or _skipLearn are not read: filter the log first")
        outcome = {"arm": arm, "reward": 0 - _number(cost), "propensity": _number(chance)}
        outcome["available"] = [*range(len(arms))]
        return _Example(number, outcome, _flattened(context), [*map(_flattened, arms)])


def _flattened(value: Any, space: str = "", name: str = "") -> Features:
    """An object or an array is a namespace. Names that begin with _ are not features."""
    if isinstance(value, str):
        words = value.split() if name == "_text" else [f"{name}={value}"]
        return Counter(_name(space, word) for word in words)
    if not isinstance(value, dict | list):
        return Counter({_name(space, name): _number(value)} if value is not None else {})
    features: Features = Counter()
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(key, int) and isinstance(item, dict):
            features.update(_flattened(item, space, name))
        elif key == "_text" or not str(key).startswith("_"):
            features.update(_flattened(item, name, str(key)))
    return features


def _content(found: Iterable[_Example]) -> Content:
    examples, names, of_arms = [], dict[str, Any](), dict[str, Any]()
    for example in found:
        examples.append(example)
        names |= example.features
        for features in example.of_arms:
            of_arms |= features
        check_width(len(names) + len(of_arms))
        if ("label" in example.outcome) != ("label" in examples[0].outcome):
            raise SettingError(f"line {example.line:,} has another kind of label than the first")
    if not examples:
        raise SettingError("it is empty")
    arms = max(len(x.of_arms) for x in examples)
    if (numbers := len(examples) * (len(names) + arms * len(of_arms))) > _MOST_NUMBERS:
        raise SettingError(f"it has {numbers:,} numbers, and the limit is {_MOST_NUMBERS:,}")

    lines = [x.line for x in examples]
    outcomes = pd.DataFrame([x.outcome for x in examples], lines)
    shared = pd.DataFrame(_dense([x.features for x in examples], names), lines, [*names])
    roles: dict[str, Any] = {role: role for role in outcomes}
    if "arm" in roles:
        roles["features"] = [*names]
    if "available" in roles:  # A line that lists no arms offers them all.
        every = [*{*outcomes["arm"], *outcomes["available"].explode().dropna()}]
        outcomes["available"] = [x.outcome.get("available", every) for x in examples]
    if of_arms:
        absent: list[Features] = [Counter()] * arms
        padded = [x for one in examples for x in (one.of_arms + absent)[:arms]]
        roles["arm_features"] = _dense(padded, of_arms).reshape(len(examples), arms, -1)
        roles["combine"] = "product"  # An arm's place in the list says nothing about it.
    return Content(outcomes.join(shared), [], roles)


def _dense(rows: list[Any], names: Iterable[str]) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)}
    dense = np.zeros((len(rows), len(places)))
    for row, features in zip(dense, rows, strict=True):
        row[[places[name] for name in features]] = [*features.values()]
    return dense
