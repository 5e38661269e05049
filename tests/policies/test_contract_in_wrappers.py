"""Every policy inside every wrapper: it plays, and reports all that it does alone."""

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.core.parts import faults_of, needs_of, traces_of, warnings_of
from onlinrel_jax.policies.catalog import PARTS
from tests.helpers import Holder, every_policy

ARMS = np.array([[1, 0], [0, 1], [0.6, 0.7]])
CLICKS, HORIZON = ol.LinearBandit(features=ARMS, theta=[0.8, 0.3], noise="bernoulli", delay=1), 25
POLICIES = every_policy()


class Passing(ol.Wrapper):
    inner: ol.Policy


WRAPPERS = {
    "Composed": lambda x: ol.Composed(x, ol.Epsilon(0.5)),
    "Staged": ol.Staged,
    "ForcedSampling": ol.ForcedSampling,
    "RarelySwitching": ol.RarelySwitching,
    "PerArm": ol.PerArm,
    "UntilCertain": ol.UntilCertain,
    "WarmStart": lambda x: ol.WarmStart(x, features=ARMS[None], rewards=[1], arms=[0]),
    "RegretBalancing": lambda x: ol.RegretBalancing([x]),
    "Floor": lambda x: ol.Floor(x, 0.1, samples=2),
    "a user's wrapper": Passing,
    "a user's tuple": lambda x: Holder((x,)),
}
AS_FLOOR = "TopTwo", "Opening"  # All three treat their policy in one way.
WITHOUT_BOUNDS = {"Uniform", "LangevinTS", "PhasedElimination", "ODLinBAI"}
WITH_NOTES = {"SupLinRel", "SupLinUCB", "OLSBandit"}
OF_ALL_ARMS = {"PhasedElimination", "ODLinBAI", "LinGapE", "RoundRobin"}
REFUSED = {
    "Composed": (WITHOUT_BOUNDS, "no estimates"),
    "Staged": (WITHOUT_BOUNDS | WITH_NOTES, "no estimates|leaves notes"),
    "ForcedSampling": (WITHOUT_BOUNDS | WITH_NOTES, "no estimates|leaves notes"),
    "RarelySwitching": ({k for k, x in POLICIES.items() if not x.plays_scores()}, "highest score"),
    "PerArm": (OF_ALL_ARMS, "cannot be given one model for each arm"),
    "RegretBalancing": ({k for k, x in POLICIES.items() if x.can_stop()}, "stops the run"),
    "UntilCertain": (WITHOUT_BOUNDS, "must have bounds"),
}

pytestmark = pytest.mark.slow


def played(policy):
    """The game, its last state and its infos. So short a game is not worth optimising."""
    game = ol.Game(policy, CLICKS, HORIZON + 1)
    play = jax.jit(
        lambda game: jax.lax.scan(game.step, game.init(), length=HORIZON),
        compiler_options={"xla_backend_optimization_level": 0},
    )
    return game, *play(game)


def test_no_wrapper_is_left_out():
    assert {name for name, kind in PARTS.items() if issubclass(kind, ol.Policy)} <= {
        *WRAPPERS,
        *AS_FLOOR,
    }


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_plays_in_each_wrapper_or_is_refused_with_the_cause(name):
    _, last, alone = played(policy := POLICIES[name])
    for label, wrap in WRAPPERS.items():
        refused, cause = REFUSED.get(label, ((), ""))
        if name in refused:
            with pytest.raises(ol.SettingError, match=cause):
                played(wrap(policy))
            continue
        game, state, infos = played(wrap(policy))
        game.check(infos)
        assert np.isfinite(infos.gap).all(), label
        for reports in (needs_of, warnings_of, traces_of):
            assert set(reports(policy)) <= set(reports(game.policy)), label
        assert set(faults_of(policy, last.policy)) <= set(faults_of(game.policy, state.policy)), (
            label
        )
        if label.startswith("a user's") and not policy.can_stop():
            np.testing.assert_array_equal(infos.arm, alone.arm, label)
