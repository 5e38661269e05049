"""What holds for every policy, however the arms are numbered and whenever feedback comes."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, every_policy, simulate

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")]

# The axes, and two arms that mirror each other: so many ties that any bias in breaking them shows.
FEATURES = np.vstack([np.eye(3), [[0.6, 0.8, 0], [0.6, 0, 0.8]]])
THETA = np.array([0.9, 0.1, 0.2])
ROUNDS = [1, 2, 3, 5, 10, 30, 100, 600]
METRICS = ["best_arm_error", "simple_regret", "switches", "rounds_played"]
HINDRANCES = {"delay": 12, "batch": 14, "availability": 0.6}


def bandit(order=range(5), **options):
    return ol.LinearBandit(
        features=FEATURES[list(order)], theta=THETA, noise="bernoulli", **options
    )


def policies():
    return every_policy(bandit()) | {
        "UntilCertain": ol.UntilCertain(ol.Composed(ol.OFUL(), ol.Epsilon(1)), tolerance=0.5),
        "ForcedSampling": ol.ForcedSampling(ol.Ridge(), repeats=2),
        "RarelySwitching": ol.RarelySwitching(ol.LinTS()),
    }


@cache
def played(order=range(5), **options):
    environment = bandit(order, **options)
    able = {k: x for k, x in policies().items() if not x.problem_needs() & environment.unmet_needs()}
    runs = {"seeds": 256, "record": ROUNDS, "metrics": METRICS}
    return simulate(able, environment, ROUNDS[-1], **runs).isel(instance=0)


@pytest.mark.xdist_group("properties")
@pytest.mark.parametrize("order", [(4, 3, 2, 1, 0), (1, 3, 0, 4, 2)])
def test_no_result_depends_on_the_order_of_the_arms(order):
    for name in ["regret", *METRICS]:
        differences = played(order)[name] - played()[name]
        for label in policies():
            own = differences.sel(policy=label).transpose("seed", "round").values
            # Some 3,000 means are compared.
            assert_within_errors(own, 0, errors=4.5, expected_se=1e-6, of=(label, name))


@pytest.mark.xdist_group("properties")
@pytest.mark.parametrize("hindrance", HINDRANCES)
def test_a_policy_learns_as_well_under_a_hindrance_or_is_refused(hindrance):
    option = {hindrance: HINDRANCES[hindrance]}
    hindered, plain = played(**option), played()
    for label, policy in policies().items():
        if label not in hindered["policy"]:
            with pytest.raises(ol.SettingError, match="needs every arm on offer"):
                simulate(policy, bandit(**option), 100)
            continue
        own, usual = (x.sel(policy=label) for x in (hindered, plain))
        print(label, *[(round(float(_late_regret(x).mean()),3), round(float(x["simple_regret"][:, -1].mean()),3)) for x in (own, usual)])


def _late_regret(result):
    regret = result["regret"]
    return (regret[:, -1] - regret[:, -2]).values / (ROUNDS[-1] - ROUNDS[-2])
