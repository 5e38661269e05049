"""The expected rows are those that Vowpal Wabbit 9.11 parses from such lines."""

import json

import numpy as np
import pytest

import onlinrel_jax as ol

RAW = {"standardize": False, "normalize": False}


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.vw", kind=ol.LoggedBandit, **options):
        (path := tmp_path / name).write_text(content, encoding="utf-8")
        return kind.from_file(path, **options)

    return read


def first_row(bandit):
    found = zip(bandit.record["features"], bandit.rows[0].tolist(), strict=True)
    return {name: value for name, value in found if name != "intercept"}


def test_vowpal_wabbits_lines(read):
    text = "2:1:0.5 | blue tall\n1 3:-2:0.25 'id|body:2 size:3 | blue\n1:0:0.5 id| arm\n"
    log = read(text, "log.vw", intercept=False, **RAW)
    assert log.record["features"] == ["blue", "tall", "body^size", "^arm"]
    assert log.rows.tolist() == [[1, 1, 0, 0], [1, 0, 6, 0], [0, 0, 0, 1]]
    assert (log.played.tolist(), log.rewards.tolist()) == ([1, 2, 0], [-1, 2, 0])
    assert log.offered.tolist() == [[True] * 3, [True, False, True], [True] * 3]


def event(arm, cost, chance, age, prices):
    context = {"User": {"age": age, "_id": 7}, "_multi": [{"Item": {"price": x}} for x in prices]}
    labels = {"_label_cost": cost, "_label_probability": chance, "_labelIndex": arm}
    return json.dumps(labels | {"c": context}) + "\n"


SEVERAL_LINES = """shared |User age:2
|Item price:3
0:-1:0.4 |Item price:5

shared |User age:4
0:0:0.3 |Item price:1
|Item price:2
|Item price:3
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.vw", SEVERAL_LINES),
        ("log.json", event(1, -1, 0.4, 2, [3, 5]) + event(0, 0, 0.3, 4, [1, 2, 3])),
    ],
    ids=["text", "JSON"],
)
def test_vowpal_wabbits_arms_with_features(read, name, text):
    log = read(text, name, **RAW)
    assert (log.played.tolist(), log.rewards.tolist()) == ([1, 0], [1, 0])
    assert log.propensities.tolist() == pytest.approx([0.4, 0.3])
    assert log.offered.tolist() == [[True, True, False], [True] * 3]
    assert log.features_of(np.array([0])).tolist() == [[[6, 3], [10, 5], [0, 0]]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("| :0.5 :0.3 :0.9", {"0": 0.5, "1": 0.3, "2": 0.9}),
        ("|a :1 x :2 |b :3 |a :4 :0 :7", {"a^0": 5, "a^x": 1, "a^1": 2, "b^0": 3, "a^2": 7}),
        ("| :1 0:2 01:7 1:1", {"0": 3, "1": 8}),
        ("|a:2 town:oslo x:2 x", {"a^town=oslo": 1, "a^x": 6}),
        ("|\tSão\u00a0Paulo\tk:a:b", {"São\u00a0Paulo": 1, "k=a:b": 1}),
        ("1.0 first| x", {"x": 1}),
    ],
)
def test_features_in_text(read, text, expected):
    table = read(f"1 {text}\n2 |\n", kind=ol.ClassificationBandit, **RAW)
    assert (first_row(table), table.classes) == (expected, [1, 2])


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ('"a": [1, 0, 2.5]', {"a^0": 1, "a^1": 0, "a^2": 2.5}),
        ('"U": {"V": {"x": 2}, "on": true, "_id": 3, "no": null}', {"V^x": 2, "U^on": 1}),
        ('"a": [{"x": 2}, {"x": 3}], "y": 1, "y": 2', {"a^x": 5, "y": 3}),
        ('"town": " New  York", "_text": "a b:c a"', {"town=New_York": 1, "a": 2, "b_c": 1}),
        ('"c": {"x": 2}, "a": 3', {"c^x": 2, "a": 3}),
    ],
)
def test_features_in_json(read, features, expected):
    text = f'{{"_label": 1, {features}}}\n{{"_label": {{"Label": 2}}}}'
    table = read(text, "t.json", ol.ClassificationBandit, **RAW)
    assert (first_row(table), table.classes) == (expected, [1, 2])


@pytest.mark.slow
def test_the_paying_arm_is_learnt_from_features_without_names(read):
    best, played = np.divmod(np.arange(600) % 4, 2)
    lines = zip(played + 1, -1 * (best == played), 1 - best, best, strict=True)
    log = read("".join("{}:{}:0.5 | :{} :{}\n".format(*x) for x in lines))
    assert ol.estimate_value(ol.Greedy(), log, samples=1).loc["ips", "mean"] == 1


def lines_of(*events):
    return "".join(json.dumps(x) + "\n" for x in events)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.vw", "1:0:0.5 2:1 | x\nA| y\n2:-1:0.5 | x:2\n"),
        ("log.vw", "2:1 1:0:0.5 | x\n\n1 2 | y\n\n2:-1:0.5 1:3:0.5 | x:2\n"),
        (
            "log.json",
            lines_of(
                {"_label_Action": 1, "_label_Cost": 0, "_label_Probability": 0.5, "x": 1},
                {"y": 1},
                {"_label": {"Action": 2, "Cost": -1, "Probability": 0.5}, "x": 2},
            ),
        ),
        (
            "log.json",
            lines_of({"y": 1}, {"_label": "1:0:.5", "x": 1}, {"_label": "2:-1:.5", "x": 2}),
        ),
    ],
    ids=["two costs", "blank lines", "plain JSON", "labels as text"],
)
def test_a_line_without_a_label_is_skipped_and_counted(read, name, text):
    log = read(text, name, intercept=False, **RAW)
    assert (log.played.tolist(), log.rewards.tolist(), log.offered) == ([0, 1], [0, 1], None)
    assert (log.rows.tolist(), log.propensities.tolist()) == ([[1], [2]], [0.5, 0.5])
    assert "skipped 1 row(s) with no label" in repr(log)


def candidates(*values, **labels):
    return labels | {"_multi": [{"k": x} for x in values]}


LAST = {"_multi": [{"k": 5, "_label": "0:-2:1"}]}
SECOND = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.vw", "A| k:1\n0:-1:0.5 B| k:2\n\n7| k:3\n8| k:4\n\n0:-2:1 | k:5\n"),
        ("log.vw", "shared |\n| k:1\n0:-1:0.5 | k:2\n\nshared |\n| k:3\n\n\n0:-2:1 | k:5"),
        ("log.json", lines_of(candidates(1, 2, **SECOND), candidates(3, 4), LAST)),
        (
            "log.json",
            lines_of(
                SECOND | {"a": [2, 1], "p": [0.5, 0.5], "c": candidates(1, 2), "pdrop": 0.5},
                SECOND | {"c": candidates(3, 4), "_skipLearn": True},
                {"c": LAST, "pdrop": 0.5},
            ),
        ),
    ],
    ids=["tags", "shared", "plain JSON", "the service's JSON"],
)
def test_decisions_with_one_candidate_or_without_a_label(read, name, text):
    log = read(text, name)
    assert (log.played.tolist(), log.rewards.tolist()) == ([1, 0], [1, 2])
    assert (log.rows[..., 0].tolist(), log.propensities.tolist()) == ([[1, 2], [5, 0]], [0.5, 1])
    assert "skipped 1 row(s) with no label" in repr(log)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1:0:0.5 | a:1,5", "line 1: '1,5' is not a number"),
        ("1:0:0.5 | a:NaN", "line 1: 'NaN' is not a number"),
        ("1:0:0.5 | a\n1:0.5 2:1 | a", "line 2: its label is.*Cost-sensitive"),
        ("1 | a\n2 0.5 | a", "line 2: .*importance weights"),
        ("1 | a\n2 | b", "holds labels, and no log"),
        ("1:0:0.5 | a\nb", r"line 2 has no \|"),
        ("1:0:0.5| a", "line 1 would lose its label"),
        ("shared|u a\n0:0:1 | a", "line 1 would lose its label"),
        ("1| a\n2| b", "no example has a label: a word that touches"),
        ("1:0:0.5 | a\n| b\n| a\n2:0:0.5 | b", "a blank line must follow each decision"),
        ("shared | a\n0:0:0.5 | a\n0:1:0.5 | b", "2 candidates of this decision have a label"),
        ("shared | a\n0:0:1 | a\nshared | b\n| b", "line 3 is shared, so a blank line"),
        (lines_of(LAST | {"x": [1, None, 2]}), "'x' holds a null"),
        (lines_of(LAST, LAST | {"pdrop": 0.5}), "line 2: its pdrop differs"),
        (lines_of(LAST | {"_slots": []}), "several slots"),
        (lines_of(candidates(1, **SECOND)), "_labelIndex must be"),
        (lines_of({"_label_Action": 1, "_label_Cost": 0}), "needs _label_Cost, _label_Probability"),
        (lines_of(LAST) + '{"_multi": [', "line 2: it is not one whole JSON event"),
    ],
)
def test_what_is_not_read_is_refused_with_its_cause(read, text, message):
    with pytest.raises(ol.SettingError, match=message):
        read(text, "log.json" if text[0] == "{" else "log.vw")


def test_features_in_two_spellings_are_named(read):
    log = read("1:0:0.5 | town:Oslo\n2:0:0.5 | town:OSLO\n")
    assert "['town=Oslo', 'town=OSLO'] stay apart" in repr(log)


def test_text_with_tags_under_another_suffix_is_named(read):
    with pytest.raises(ol.SettingError, match="pass format='vw'"):
        read("A|a k\n0:1:0.5 B|a j\n", "log.txt")
