"""What holds for every policy, however the arms are numbered and whenever feedback comes."""

import itertools
from functools import cache

import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, every_policy, simulate

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning"),
    pytest.mark.xdist_group("properties"),
]

# The axes, and two arms that mirror each other: so many ties that any bias in breaking them shows.
FEATURES = np.vstack([np.eye(3), [[0.6, 0.8, 0], [0.6, 0, 0.8]]])
THETA = np.array([0.9, 0.1, 0.2])
ROUNDS = [1, 2, 3, 5, 10, 30, 100, 200, 400]
METRICS = ["simple_regret", "switches", "rounds_played"]
HINDRANCES = {"late": {"delay": 5, "batch": 9}, "masked": {"availability": 0.6}}


def bandit(order=range(5), availability=1.0, **options):
    """With an availability even of 1, masks need no compilation of their own."""
    arms = {"features": FEATURES[list(order)], "availability": availability}
    return ol.LinearBandit(theta=THETA, noise="bernoulli", **arms, **options)


POLICIES = every_policy(bandit()) | {
    "UntilCertain": ol.UntilCertain(ol.Composed(ol.OFUL(), ol.Epsilon(1)), tolerance=0.8),
    "RarelySwitching": ol.RarelySwitching(ol.LinTS()),
}
CHOOSY = {k: x for k, x in POLICIES.items() if ol.Need.ALL_ARMS in x.problem_needs()}
OTHERS = {k: x for k, x in POLICIES.items() if k not in CHOOSY}


@cache
def played(order=range(5), **options):
    """By label, each policy's result over seed and round."""
    runs, results = {"seeds": 192, "record": ROUNDS, "metrics": METRICS}, {}
    for group in [OTHERS] if "availability" in options else [OTHERS, CHOOSY]:
        result = simulate(group, bandit(order, **options), ROUNDS[-1], **runs).isel(instance=0)
        results |= {label: result.sel(policy=label) for label in group}
    return results


@pytest.mark.parametrize("order", [(4, 3, 2, 1, 0), (1, 3, 0, 4, 2)])
def test_no_result_depends_on_the_order_of_the_arms(order):
    for label, name in itertools.product(POLICIES, ["regret", *METRICS]):
        differences = played(order)[label][name] - played()[label][name]
        # Some 2,500 means are compared.
        assert_within_errors(differences, 0, errors=4.5, expected_se=1e-6, of=(label, name))


@pytest.mark.parametrize("hindrance", HINDRANCES)
def test_a_policy_learns_as_well_under_a_hindrance(hindrance):
    # Feedback comes up to 14 rounds late, and each may cost the largest gap, of 0.8.
    allowances = {late_regret: 14 * 0.8 / 200, last_simple_regret: 0.01}
    for label, own in played(**HINDRANCES[hindrance]).items():
        for measure, allowance in allowances.items():
            losses = measure(own) - measure(played()[label])
            error = losses.std(ddof=1) / np.sqrt(losses.size)
            assert losses.mean() <= allowance + 4 * error, (label, measure.__name__)


@pytest.mark.parametrize("label", CHOOSY)
def test_one_that_could_not_is_refused(label):
    with pytest.raises(ol.SettingError, match="needs every arm on offer"):
        simulate(CHOOSY[label], bandit(**HINDRANCES["masked"]), 100)


def late_regret(result):
    """For each seed, the regret of a round in the second half."""
    return result["regret"].diff("round").values[:, -1] / (ROUNDS[-1] - ROUNDS[-2])


def last_simple_regret(result):
    return result["simple_regret"].values[:, -1]
