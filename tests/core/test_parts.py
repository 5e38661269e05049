"""What a part needs and reports is not lost in a policy that holds it."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.core.component import changed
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


class Stacked(ol.Policy):
    """The second of a stack of policies chooses."""

    many: ol.Policy

    def init(self, problem, key):
        return jax.vmap(lambda x: x.init(problem, key))(self.many)

    def select(self, states, offer, key):
        return ol.Choice(
            jax.vmap(lambda x, own: x.select(own, offer, key).arm)(self.many, states)[1]
        )

    def update(self, states, feedback):
        return jax.vmap(lambda x, own: x.update(own, feedback))(self.many, states)


@pytest.mark.slow
def test_a_stack_of_policies_plays_and_has_each_members_faults():
    def final(policy):
        return simulate(policy, ol.LinearBandit(2, 3), 20)["regret"][..., -1].item()

    discounted = jax.vmap(ol.DiscountedLinUCB)(jnp.array([0.5, 0.9]))
    assert final(Stacked(discounted)) == pytest.approx(final(ol.DiscountedLinUCB(0.9)))
    with pytest.raises(ol.SimulationError, match="too large beside the ridge"):
        final(Stacked(jax.vmap(lambda x: ol.LinUCB(ridge=x))(jnp.array([1e-14, 1.0]))))
    composed = jax.vmap(lambda x: ol.Composed(ol.Ridge(x), ol.Optimism()))(jnp.array([1e-14, 1.0]))
    with pytest.raises(ol.SimulationError, match="too large beside the ridge"):
        final(Holder((Stacked(composed),)))


class Extended(ol.LinUCB):
    def init(self, problem, key):
        return 0, super().init(problem, key)

    def bounds(self, state, offer):
        return super().bounds(state[1], offer)

    def update(self, state, feedback):
        return state[0] + 1, super().update(state[1], feedback)


class Restarted(ol.OFUL):
    def init(self, problem, key):
        return super().init(problem, key)


@pytest.mark.parametrize("kind", [Extended, Restarted])
def test_a_subclass_with_its_own_init_keeps_the_faults_of_its_learner(kind):
    with pytest.raises(ol.SimulationError, match="too large beside the ridge"):
        simulate(kind(ridge=1e-14), Gap(), 10)


def test_a_member_may_be_shown_more_features():
    class Lifted(Holder):
        def init(self, problem, key):
            return super().init(dataclasses.replace(problem, dim=3), key)

        def select(self, state, offer, key):
            return super().select(
                state, changed(offer, features=offer.features @ np.eye(2, 3)), key
            )

        def update(self, state, feedback):
            return super().update(
                state, changed(feedback, features=feedback.features @ np.eye(2, 3))
            )

    policies = {"lifted": Lifted((ol.OnLinRel(),)), "plain": ol.OnLinRel()}
    lifted, plain = simulate(policies, ol.LinearBandit(2, 4), 10)["reward"]
    np.testing.assert_allclose(lifted, plain)


def test_a_nan_within_a_branch_stops_the_run():
    class Roots(Always):
        def select(self, state, offer, key):
            branch = lambda: jnp.sqrt(jnp.array([5.0, 9]) - offer.round).argmax()  # noqa: E731
            return ol.Choice(jax.lax.switch(offer.round % 2, [branch, branch]))

    with pytest.raises(ol.SimulationError, match="round 6: its scores hold NaN"):
        simulate(Roots(), Gap(), 10)


def test_a_wrappers_override_is_played_or_refused():
    class Contrary(ol.Wrapper):
        inner: ol.Policy

        def scores(self, state, offer, key):
            return -jnp.arange(2)

    class Mirrored(ol.Wrapper):
        inner: ol.Policy

        def bounds(self, state, offer):
            return ol.Bounds(-jnp.arange(2.0), jnp.zeros(2))

    policies = [Contrary(ol.LinUCB()), ol.Composed(Mirrored(ol.LinUCB()), ol.Optimism())]
    assert (simulate(policies, Gap(1.0), 10)["regret"][..., -1] == 10).all()
    with pytest.raises(ol.SettingError, match="put it under a rule"):
        simulate(Mirrored(ol.LinUCB()), Gap(), 10)
