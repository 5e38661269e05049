"""Whatever is selected or joined gives what one direct call would, or is refused."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import onlinrel_jax as ol
from tests.helpers import ROOT, simulate

pytestmark = [
    pytest.mark.xdist_group("joins"),
    pytest.mark.filterwarnings("ignore:the log ran out"),
]

POLICIES = {"A": ol.LinUCB(alpha=0.1), "B": ol.LinUCB(alpha=2.0), "C": ol.LinUCB(alpha=9.0)}
AXES = {"policy": list(POLICIES), "instance": [0, 1, 2], "seed": [0, 1, 2], "round": [5, 10, 20]}
MODES = ["full", "summary", "log"]


@cache
def log(seed=0):
    generator = np.random.default_rng(seed)
    arms = generator.integers(2, size=60)
    rewards = generator.normal(3 * arms, 1 + 4 * arms)
    return ol.LoggedBandit(arms, rewards, uniform=True)


def direct(mode, horizon=20, environment=None, **axes):
    policy, instance, seed, round = (AXES | axes).values()
    environment = environment or (log() if mode == "log" else ol.LinearBandit(2, 3))
    policies = {label: POLICIES[label] for label in policy}
    options = {"instances": instance, "seeds": seed, "record": round, "summary": mode == "summary"}
    return simulate(policies, environment, horizon, tile=4, dtype="float64", **options)


def band(result):
    return (
        ol.band(result, metric="reward").reset_coords(drop=True).to_dataframe(["policy", "round"])
    )


def summarize(result):
    return ol.summarize(result, metric="reward").drop(columns="median")


def compare(result):
    return ol.compare(result, metric="reward")


def refusals(result, mode):
    """Check each statistic against a direct call for the same runs, and count those refused."""
    axes = {dim: np.atleast_1d(result[dim]).tolist() for dim in AXES}
    expected = direct("log" if mode == "log" else "full", **axes).sel(round=sorted(axes["round"]))
    refused = 0
    for statistic in [band, summarize, compare][: 2 + (len(axes["policy"]) > 1)]:
        try:
            got = statistic(result)
        except ol.SettingError:
            refused += 1
        else:
            pd.testing.assert_frame_equal(got, statistic(expected), rtol=1e-9)
    return refused


def some_of(dim):
    return st.lists(st.sampled_from(AXES[dim]), min_size=1, unique=True)


selections = st.fixed_dictionaries(
    {}, optional={dim: some_of(dim) | st.sampled_from(AXES[dim]) for dim in AXES}
)


@pytest.mark.parametrize("mode", MODES)
@given(selections, st.booleans())
@pytest.mark.slow
def test_a_selection(mode, selection, by_place):
    result = direct(mode)
    places = {dim: np.searchsorted(AXES[dim], x) for dim, x in selection.items()}
    selected = result.isel(places) if by_place else result.sel(selection)
    assert refusals(selected, mode) == 0 or mode == "summary"


@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=40)
@given(st.data(), st.sampled_from(list(AXES)), st.sampled_from(["outer", "inner"]), st.booleans())
@pytest.mark.slow
def test_a_join(mode, data, dim, join, merges):
    first, second = (data.draw(some_of(dim)) for _ in range(2))
    second = [x for x in second if x not in first] or second
    other = data.draw(st.sampled_from([None, None, *(x for x in AXES if x not in (dim, "round"))]))
    also = {other: data.draw(some_of(other))} if other else {}
    parts = [
        direct(mode, **axes).sel(round=axes.get("round", AXES["round"]))
        for axes in ({dim: first}, {dim: second} | also)
    ]
    if merges:
        joined = xr.merge(parts, join="outer", compat="override")
    else:
        options = {"data_vars": "all", "coords": "different", "compat": "equals", "join": join}
        joined = xr.concat(parts, dim, **options)
    if set(first) & set(second) and not merges:
        with pytest.raises(ol.SettingError, match=f"holds {dim} .* twice"):
            band(joined)
    elif all(
        x.notnull().all()
        for k, x in joined.items()
        if k in ("reward", "reward_final", "reward_mean")
    ):
        assert refusals(joined, mode) == 0 or mode == "summary"
    elif mode != "log":  # A part that is missing is NaN or refused, and never a number.
        assert _rows_that_differ(joined, mode) == 0


def _rows_that_differ(joined, mode):
    axes = {dim: joined[dim].values.tolist() for dim in AXES}
    try:
        got = band(joined)
    except ol.SettingError:
        return 0
    return int((abs(got - band(direct("full", **axes))) > 1e-9).sum().sum())


def concat(parts, dim, join="outer"):
    return xr.concat(parts, dim, data_vars="all", coords="different", compat="equals", join=join)


@pytest.mark.parametrize("mode", ["full", "summary"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("dim", "values"), [("policy", "AB"), ("seed", [0, 1])])
def test_different_horizons_are_not_compared(mode, order, dim, values):
    parts = [
        direct(mode, horizon, **{dim: [x]}) for horizon, x in zip([20, 40], values, strict=True)
    ][::order]
    for statistic in (ol.summarize, ol.compare):
        with pytest.raises(ol.SettingError, match=r"different .* are joined"):
            statistic(concat(parts, dim))


def test_final_values_are_not_taken_for_those_of_a_shared_round():
    parts = [direct("summary", 20, policy="A"), direct("summary", 40, policy="B")]
    joined = concat(parts, "policy", "inner")
    for result in (joined, joined.sel(seed=[0, 1])):
        with pytest.raises(ol.SettingError, match="do not match its curves"):
            ol.compare(result)


def test_a_summary_gives_the_round_that_was_selected():
    got, expected = (summarize(direct(mode).sel(round=10)) for mode in ("summary", "full"))
    pd.testing.assert_frame_equal(got, expected)
    assert (got["round"] == 10).all()


@pytest.mark.parametrize(("dim", "refused"), [("policy", 0), ("round", 0), ("seed", 1)])
def test_joined_summaries_keep_what_they_can(dim, refused):
    parts = [direct("summary", **{dim: x}) for x in (AXES[dim][:1], AXES[dim][1:])]
    joined = concat(parts, dim).drop_duplicates("round")
    assert refusals(joined, "summary") == refused


def test_replays_of_different_logs_are_not_runs_of_one():
    parts = [direct("log", environment=log(seed), seed=[seed]) for seed in (0, 1)]
    with pytest.raises(ol.SettingError, match="different logs"):
        band(concat(parts, "seed"))


def test_a_rescaled_replay_has_rescaled_bands():
    result = direct("log")
    pd.testing.assert_frame_equal(band(result * 100), band(result) * 100)


def test_a_replay_whose_reward_alone_is_changed():
    result = direct("log")
    pd.testing.assert_frame_equal(band(result.assign(reward=result.reward * 9)), band(result) * 9)
    with pytest.raises(ol.SettingError, match="more than a factor"):
        band(result.assign(reward=result.reward + 1))
    assert not [name for name in result["reward"].coords if name.startswith("log_")]


def test_a_difference_of_summaries_has_no_band():
    result = direct("summary")
    with pytest.raises(ol.SettingError, match="a difference"):
        band(result - result.sel(policy="A", drop=True))


def test_a_stored_replay_joins_a_new_one():
    old = ol.load(ROOT / "tests/released/acca00c/log.nc")
    new = direct("log", policy="A")
    joined = concat([old, new], "log").isel(log=0).sel({dim: old[dim] for dim in AXES})
    pd.testing.assert_frame_equal(band(joined), band(old))


def test_runs_picked_point_by_point_are_refused():
    pairs = {dim: xr.DataArray([0, 1], dims="run") for dim in ("instance", "seed")}
    with pytest.raises(ol.SettingError, match="dimension of its own"):
        ol.band(direct("full").sel(pairs))
