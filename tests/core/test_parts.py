"""What a part needs and reports is not lost in a policy that holds it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, Gap, Holder, simulate

FIXED = ol.LinearBandit(fixed_arms=True)


class Counts(Always):
    """Its state is one bare number, like a holder's own."""

    limit: int = 3

    def init(self, problem, key):
        return 0

    def update(self, count, feedback):
        return count + 1

    def faults(self, count):
        return {"it has counted too far": count > self.limit}

    def traces(self):
        return {"count": lambda count, offer, choice: count}


class Crowd(ol.Policy):
    """Three copies of a policy in a stack, of which only the last learns."""

    member: ol.Policy

    def init(self, problem, key):
        return jax.vmap(lambda key: self.member.init(problem, key))(ol.random.split(key, 3))

    def select(self, states, offer, key):
        return self.member.select(jax.tree.map(lambda x: x[2], states), offer, key)

    def update(self, states, feedback):
        new = self.member.update(jax.tree.map(lambda x: x[2], states), feedback)
        return jax.tree.map(lambda x, own: x.at[2].set(own), states, new)


class Silent(ol.Wrapper):
    """It overrides every report, and passes none on."""

    inner: ol.Policy

    def problem_needs(self):
        return set()

    def faults(self, state):
        return {}

    def warnings(self):
        return {}


@pytest.mark.parametrize(
    "policy",
    [
        ol.RarelySwitching(ol.OnLinRel()),
        ol.ForcedSampling(ol.OnLinRel()),
        Holder((ol.OnLinRel(), ol.LinUCB())),
        Crowd(Silent(ol.OnLinRel())),
    ],
    ids=lambda x: type(x).__name__,
)
@pytest.mark.slow
def test_a_warning_comes_through(policy):
    with pytest.warns(ol.PolicyWarning, match="Condition 1"):
        simulate(policy, FIXED, 2000, instances=16)


@pytest.mark.parametrize("wrap", [lambda x: Holder((ol.LinUCB(), x)), Crowd, Silent])
@pytest.mark.parametrize(
    ("part", "cause"), [(ol.PhasedElimination(), "the same arms"), (ol.BetaTS(), "between 0 and 1")]
)
def test_a_need_comes_through(wrap, part, cause):
    with pytest.raises(ol.SettingError, match=cause):
        simulate(wrap(part), ol.LinearBandit(), 10)


@pytest.mark.parametrize(
    "policy",
    [
        Holder((Counts(limit=99), Counts(), Always())),
        Holder((Holder((Silent(Counts()),)),)),
        Silent(Holder((Counts(),))),
    ],
)
def test_a_fault_comes_through_in_its_own_round(policy):
    with pytest.raises(ol.SimulationError, match="round 4: it has counted too far"):
        simulate(policy, Gap(), 10)
    agent = ol.Agent(policy, 2, 2, 10)
    agent.observe_many(np.eye(2)[[0, 0, 0]], np.zeros(3))
    with pytest.raises(ol.SimulationError, match="counted too far"):
        agent.observe(np.eye(2), 0, 0.0)


def test_a_fault_of_one_copy_in_a_stack_comes_through():
    with pytest.raises(ol.SimulationError, match=r"round 1: .*between 0 and 1"):
        simulate(Crowd(ol.BetaTS()), Gap(5.0), 10, seeds=8)


def test_traces_of_one_name_are_numbered():
    policy = Holder((Counts(limit=99), ol.WarmStart(Counts(limit=99), ol.SavedState({"": 10}, 10))))
    result = simulate(policy, Gap(), 3, traces=["count", "count_2"]).squeeze()
    assert result[["count", "count_2"]].to_dataarray().values.tolist() == [[0, 1, 2], [10, 11, 12]]


def test_a_state_that_cannot_be_found_is_refused_until_the_holder_says_where_it_is():
    class Shifted(ol.Policy):
        part: ol.Policy

        def init(self, problem, key):
            return self.part.init(problem, key) + 100

        def select(self, state, offer, key):
            return ol.Choice(0)

        def update(self, state, feedback):
            return self.part.update(state - 100, feedback) + 100

    class Says(Shifted):
        def parts(self):
            return [ol.Part(self.part, lambda state: state - 100)]

    with pytest.raises(ol.SettingError, match=r"Shifted changes the state of its Counts.*parts"):
        simulate(Shifted(Counts()), Gap(), 10)
    with pytest.raises(ol.SimulationError, match="round 4: it has counted too far"):
        simulate(Says(Counts()), Gap(), 10)


def test_a_wrapper_that_defines_should_stop_stops():
    class Brief(ol.RarelySwitchingOFUL):
        def should_stop(self, state, offer):
            return offer.round >= 3

    game = ol.Game(Brief(), Gap(), 5)
    assert jnp.sum(jax.lax.scan(game.step, game.init(), length=5)[1].played) == 3


def test_a_holder_that_is_built_on_the_fly_is_refused():
    class Builds(ol.Wrapper):
        @property
        def inner(self):
            return Holder((Counts(),))

    with pytest.raises(ol.SettingError, match="Builds builds a policy that holds others"):
        simulate(Builds(), Gap(), 10)


def test_a_holder_can_read_the_settings_of_a_member_that_holds_others():
    class Asks(Holder):
        def select(self, state, offer, key):
            return ol.Choice(self.policies[0].policies[0].arm)

    game = ol.Game(Asks((Holder((Counts(arm=1),)),)), Gap(), 3)
    assert simulate(game.policy, Gap(), 3)["regret"].max() == 0
