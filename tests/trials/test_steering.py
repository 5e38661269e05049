import numpy as np
import pytest
from scipy import stats

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, simulate
from tests.trials.arms import assert_calibrated, coins

THOMPSON, MEANS = ol.LinTS(0.5, 0.25), (0.2, 0.4, 0.6)
DESIGNS = {
    "plain": THOMPSON,
    "no floor": ol.Floor(THOMPSON, 0.0),
    "fixed": ol.Floor(THOMPSON, 0.1),
    "decaying": ol.Floor(THOMPSON, 1 / 3, decay=0.7),
    "scheduled": ol.Floor(ol.Greedy(), lambda t: 2 / t),
    "top two": ol.TopTwo(THOMPSON, 0.7),
    "all three": ol.Opening(ol.Floor(ol.TopTwo(THOMPSON), 0.15), 40),
    "twice": ol.Floor(ol.Floor(ol.Greedy(), 0.1), 0.2),
}
T = np.arange(1, 201)

pytestmark = pytest.mark.xdist_group("steering")


@pytest.fixture(scope="module")
def runs():
    return simulate(DESIGNS, coins(*MEANS, batch=20), len(T), seeds=400, history=True)


@pytest.mark.slow
@pytest.mark.parametrize("label", DESIGNS)
def test_each_plays_by_its_probabilities_in_waves(label, runs):
    assert_calibrated(runs.sel(policy=label))


@pytest.mark.slow
def test_a_floor_is_kept_and_reached(runs):
    floors = {"fixed": 0.1, "decaying": T**-0.7 / 3, "scheduled": np.minimum(2 / T, 1 / 3)}
    least = runs["probabilities"].min(["instance", "seed", "of_arm"])
    for label, floor in floors.items():
        excess = least.sel(policy=label).values - floor
        assert excess.min() > -1e-6, label
        assert excess[40:].max() < 1e-6, label


@pytest.mark.slow
def test_a_floor_that_does_not_bind_changes_no_choice(runs):
    np.testing.assert_array_equal(*runs["arm"].sel(policy=["plain", "no floor"]))


@pytest.mark.slow
def test_the_opening_is_uniform_and_is_learnt_from(runs):
    chances = runs["probabilities"].sel(policy="all three", instance=0)
    np.testing.assert_allclose(chances.sel(round=slice(40)), 1 / 3, 1e-6)
    assert chances.sel(round=41).mean("seed").diff("of_arm").min() > 0.03


def agent_of(policy, plays=(), dim=3):
    agent = ol.Agent(policy, dim, dim, 100)
    for arm, reward in plays:
        agent.observe(np.eye(dim), arm, reward)
    return agent


def test_the_floor_takes_from_each_arm_in_proportion_to_its_excess():
    agent = agent_of(ol.Floor(ol.SquareCB(10.0), 0.1), [(0, 2.0), (1, 1.9)])
    own = agent_of(ol.SquareCB(10.0), [(0, 2.0), (1, 1.9)]).probabilities(np.eye(3), samples=250)
    above = (own - 0.1).clip(0)
    assert above.tolist().count(0) == 1
    found = agent.probabilities(np.eye(3), samples=250)
    np.testing.assert_allclose(found, 0.1 + 0.7 * above / above.sum(), 1e-5)
    masked = agent.probabilities(np.eye(3), [1, 0, 1], samples=250)
    np.testing.assert_allclose(masked, [0.9, 0, 0.1], 1e-5)


@pytest.mark.slow
def test_top_two_follows_russos_formula():
    means = np.array([0.5, 0, -0.5])
    policy = ol.TopTwo(ol.LinTS(prior_mean=means), 0.3, samples=2000)
    runs = simulate(policy, coins(*MEANS), 1, seeds=200, history=True)
    wins = np.random.default_rng(0).normal(means, size=(10**6, 3)).argmax(1)
    p = np.bincount(wins) / len(wins)
    expected = p * (0.3 + 0.7 * ((p / (1 - p)).sum() - p / (1 - p)))
    assert_within_errors(runs["probabilities"].values.reshape(-1, 3), expected, expected_se=5e-4)


@pytest.mark.slow
def test_where_one_arm_wins_all_draws_the_challenger_is_the_likeliest_upset():
    """The last arm lies further behind, and is less sure to."""
    policy = ol.LinTS(prior_mean=[0, -1, -4], ridge=np.diag([1e4, 1e3, 4]))
    assert stats.norm.sf(8) > 1e6 * stats.norm.sf(1 / 0.0332)
    found = agent_of(ol.TopTwo(policy)).probabilities(np.eye(3), samples=250)
    np.testing.assert_allclose(found, [0.5, 0, 0.5], atol=1e-6)
    alone = agent_of(ol.TopTwo(policy)).probabilities(np.eye(3), [0, 1, 0], samples=250)
    assert alone.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ol.Floor(ol.BetaTS(), -0.1), "minimum"),
        (lambda: ol.Floor(ol.BetaTS), "with the brackets"),
        (lambda: ol.Floor(ol.BetaTS(), decay=1), "decay"),
        (lambda: simulate(ol.Floor(ol.BetaTS(), 0.4), coins(*MEANS), 9), "at most 1/3"),
        (lambda: agent_of(ol.Opening(ol.Floor(ol.BetaTS(), 0.4), 5)), "at most 1/3"),
        (lambda: ol.TopTwo(ol.EpsilonGreedy()), "highest score"),
        (lambda: ol.TopTwo(ol.BetaTS(), leader=2), "leader"),
        (lambda: ol.Opening(ol.BetaTS(), 2.5), "rounds"),
        (lambda: simulate(ol.Floor(ol.TopK(ol.LinUCB())), ol.Cascade(), 9), "one integer"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ol.SettingError, match=cause):
        call()


def test_a_schedule_that_turns_negative_stops_the_run():
    agent = agent_of(ol.Floor(ol.Greedy(), lambda t: 0.1 - t))
    with pytest.raises(ol.SimulationError, match="schedule negative"):
        agent.select(np.eye(3))
