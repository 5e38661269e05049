import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Gap, drawn_rounds, simulate
from tests.reference import baselines, learners

FIVE = {"delta": 0.2, "ridge": 0.5, "noise_scale": 0.3, "theta_bound": 0.4, "feature_bound": 2}


@pytest.mark.parametrize(("delay", "batch"), [(1, 1), (0, 4), (7, 3)])
@pytest.mark.slow
def test_policies_know_exactly_the_rewards_that_have_arrived(delay, batch):
    environment = ol.LinearBandit(2, 4, features="gaussian", delay=delay, batch=batch)
    policies = {
        "OnLinRel": ol.OnLinRel(),
        "discounted": ol.DiscountedLinUCB(0.8, **FIVE),
        "window": ol.SlidingWindowLinUCB(5, **FIVE),
    }
    references = {
        "OnLinRel": learners.OnLinRel(2, learners.beta(40, 4, 0.1)),
        "discounted": baselines.Discounted(2, 0.8, **FIVE),
        "window": baselines.Window(2, 5, **FIVE),
    }
    traces = ["arm", "estimate", "width"]
    result = simulate(policies, environment, 40, seeds=3, traces=traces, dtype="float64")
    drawn = drawn_rounds(environment, 0, 2, 40)
    for label, reference in references.items():
        run = result.sel(policy=label, instance=0, seed=2)
        arms = run["arm"].values
        for played, arm in enumerate(arms):
            for s in range(len(reference.history), played // batch * batch - delay):
                reference.update(drawn.features[s, arms[s]], drawn.rewards[s, arms[s]])
            reference.now = played + 1
            recorded = [run[name].values[played] for name in traces[1:]]
            expected = reference.bound(drawn.features[played, arm])
            np.testing.assert_allclose(recorded, expected, atol=1e-10)


class Bookkeeper(ol.Policy):
    """Its note is the round. It complains of the feedback of round `refuses`."""

    refuses: int = 0

    def init(self, problem, key):
        return 0, True

    def select(self, state, offer, key):
        return ol.Choice(offer.round % 2, note={"round": offer.round})

    def update(self, state, feedback):
        in_order = (feedback.round == state[0] + 1) & (feedback.note["round"] == feedback.round)
        return feedback.round, in_order & (feedback.arm == feedback.round % 2)

    def faults(self, state):
        return {"out of order": ~state[1], "refused": state[0] == self.refuses}

    def traces(self):
        return {"known": lambda state, offer, choice: state[0]}


def test_feedback_comes_in_order_with_its_own_round_and_note():
    result = simulate(Bookkeeper(-1), Gap(delay=2, batch=3), 10, traces=["known"])
    assert result["known"].values.ravel().tolist() == [0, 0, 0, 1, 1, 1, 4, 4, 4, 7]


def test_a_fault_in_the_middle_of_a_batch_is_not_lost():
    with pytest.raises(ol.SimulationError, match="round 6: refused"):
        simulate(Bookkeeper(3), Gap(delay=2, batch=3), 10)


@pytest.mark.parametrize("setting", [{"delay": -1}, {"delay": 0.5}, {"batch": 0}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ol.SettingError, match=next(iter(setting))):
        ol.LinearBandit(**setting)


def test_an_environment_with_its_own_constructor_has_no_delay():
    class Mine(Gap):
        def __init__(self):
            self.gap = 1.0

    assert (Mine().delay, Mine().batch) == (0, 1)
