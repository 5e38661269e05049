import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import onlinrel_jax as ol
from onlinrel_jax.search.scales import Space
from tests.helpers import Aiming, Gap, Stateless, simulate


class Weighted(Stateless):
    """It plays the worse arm least often when its weights rise evenly from 0.2 to 0.8."""

    weights: Any

    def select(self, state, offer, key):
        weights = jnp.ravel(jnp.asarray(self.weights))
        miss = abs(weights - jnp.linspace(0.2, 0.8, len(weights))).mean()
        return ol.Choice((ol.random.uniform(key) > 0.1 + miss).astype(int))


class Sized(Weighted):
    def __init__(self, size):
        self.weights = np.ones(size)


class Team(Stateless):
    """Its members take turns at random."""

    policies: Any
    share: float = eqx.field(default=0.5, static=True)

    def select(self, state, offer, key):
        turn, key = jax.random.split(key)
        first, second = (x.select(state, offer, key).arm for x in self.policies)
        return ol.Choice(jnp.where(ol.random.uniform(turn) < self.share, first, second))


@pytest.mark.slow
def test_from_a_bad_start_it_matches_a_fine_grid():
    environment, horizon = ol.LinearBandit(noise_sd=1), 300
    start = ol.LinUCB(alpha=30, ridge=0.01)
    tuned = ol.tune(start, environment, horizon, ["alpha", "ridge"], progress=False)
    before, after = ol.summarize(tuned.result)["mean"]
    assert after < before / 2

    grid = ol.grid(ol.LinUCB, alpha=np.geomspace(0.25, 4, 9), ridge=np.geomspace(0.5, 32, 7))
    searched = simulate(grid, environment, horizon, instances=4096, record=1)
    best = grid[ol.summarize(searched)["mean"].idxmin()]
    # New draws, since the grid's winner was also the luckiest on the old ones.
    rivals = {"tuned": tuned.policy, "grid": best}
    final = simulate(rivals, environment, horizon, instances=4096, record=1, root_seed=1)
    (row,) = ol.compare(final).itertuples()
    assert row.difference < 3 * row.se


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::onlinrel_jax.PolicyWarning")
@pytest.mark.parametrize("fixed_arms", [False, True])
@pytest.mark.parametrize(
    ("kind", "name", "ends", "starts"),
    [
        (ol.LinTS, "scale", None, (0.002, 10)),
        (ol.LinUCB, "alpha", None, (0.002, 20)),
        (ol.EpsilonGreedy, "epsilon", (0, 1), (1e-4, 0.9)),
        (ol.OnLinRel, "width_scale", None, (0.001, 10)),
    ],
)
def test_its_defaults_come_within_3_percent_of_a_fine_grid(kind, name, ends, starts, fixed_arms):
    problem = ol.LinearBandit(fixed_arms=fixed_arms), 250
    values = np.geomspace(1e-5, 0.1, 32) if ends else [1e-3, 1e-2, *np.geomspace(0.15, 1.2, 30)]
    grid = ol.grid(kind, **{name: values})
    best = ol.summarize(simulate(grid, *problem, instances=4096, record=1))["mean"].idxmin()
    rivals = {"grid": grid[best]} | {
        f"from {x}": ol.tune(kind(**{name: x}), *problem, {name: ends}, progress=False).policy
        for x in starts
    }
    final = simulate(rivals, *problem, instances=16384, record=1, root_seed=1)
    least, *tuned = ol.summarize(final)["mean"]
    assert max(tuned) < 1.03 * least


@pytest.mark.parametrize(
    ("ends", "options"),
    [
        ((0, 1), {"optimizer": optax.adam, "spread": 0.2}),
        ((-1, math.inf), {"optimizer": optax.rmsprop(0.02), "spread": 0.05}),
        (
            (-math.inf, math.inf),
            {"learning_rate": optax.linear_schedule(0.05, 0, 40), "spread": 0.05},
        ),
    ],
)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*among its last steps")
def test_any_optimiser_finds_a_known_minimum(ends, options):
    """One that keeps a steady pace circles so sharp a minimum, and is rightly warned of."""
    sizes = {"steps": 40, "instances": 64, "held_out": 64}
    tuned = ol.tune(Aiming(), Gap(), 50, {"place": ends}, progress=False, **sizes, **options)
    assert tuned.settings["place"] == tuned.policy.place == pytest.approx(0.25, abs=0.03)
    assert len(tuned.history) == 40
    assert "held-out" in repr(tuned)


@pytest.mark.filterwarnings("ignore:tuning has not settled")
def test_the_reported_instances_were_not_tuned_on(monkeypatch):
    played = []

    def spy(*arguments, instances, **settings):
        result = ol.simulate(*arguments, instances=instances, **settings)
        played.append(result["instance"].values)
        return result

    monkeypatch.setattr("onlinrel_jax.search.tuning.simulate", spy)
    tuned = ol.tune(
        Aiming(), Gap(), 50, "place", steps=3, instances=64, held_out=64, progress=False
    )
    np.testing.assert_array_equal(played[-1], tuned.result["instance"])
    assert len(np.unique(np.concatenate(played))) == 4 * 64


@pytest.mark.parametrize(
    ("policy", "over", "message"),
    [
        (ol.LinUCB(), "alhpa", "did you mean 'alpha'"),
        (ol.LinUCB(), [], "over is empty"),
        (ol.LinUCB(alpha=0), {"alpha": (0, 9)}, "must start inside"),
        (ol.LinUCB(), {"alpha": 3}, r"must be \(low, high\)"),
        (ol.OnLinRel(), "residual", "choose from: delta, width_scale"),
        (ol.OnLinRel(), "delta", "give its range"),
        (Weighted((0.5, -0.5)), "weights", r"weights\[1\] is not positive: give its range"),
        (Weighted((0.5, math.nan)), "weights", r"weights\[1\] is not positive"),
        (Weighted(np.eye(2)), {"weights": (0, 2)}, r"weights\[0, 1\] must start inside"),
        (Weighted(np.ones(1001)), "weights", "1,001 numbers.* at most 1,000"),
        (Weighted(np.arange(3)), "weights", "holds integers"),
        (Weighted((1, 2)), "weights", "holds integers"),
        (ol.SlidingWindowLinUCB(window=5), "window", "is an integer.*pick_best"),
        (Sized(3), "weights", "__init__ take its class's fields"),
        (Team(()), "share", "is static"),
        (Team([Aiming(), Aiming()]), "place", "choose from: policies.0.place, policies.1.place"),
    ],
)
def test_a_bad_argument_is_named(policy, over, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.tune(policy, Gap(), 10, over)


SMALL = {"instances": 64, "held_out": 64, "progress": False}


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ({"steps": 1, "learning_rate": 1e-3}, "has a regret"),
        ({"steps": 30, "optimizer": optax.sign_sgd(1.5)}, ""),
    ],
    ids=["too slow", "to and fro"],
)
@pytest.mark.slow
def test_it_warns_when_it_has_not_settled(options, sign):
    with pytest.warns(UserWarning, match=f"has not settled: place=.* {sign}") as warned:
        ol.tune(Aiming(), Gap(), 50, {"place": (0, 1)}, **SMALL, **options)
    assert warned[0].filename == __file__


@pytest.mark.slow
def test_it_reaches_the_settings_of_a_wrapped_policy():
    class Wraps(Stateless):
        inner: ol.Policy

        def select(self, state, offer, key):
            return self.inner.select(state, offer, key)

    tuned = ol.tune(Wraps(Wraps(Aiming())), Gap(), 50, {"place": (0, 1)}, **SMALL)
    assert tuned.policy.inner.inner.place == pytest.approx(0.25, abs=0.02)
    with pytest.raises(ol.SettingError, match="choose from: alpha, ridge"):
        ol.tune(ol.PerArm(ol.LinUCB()), Gap(), 10, "beta")


@pytest.mark.filterwarnings("ignore:.*among its last steps")
@pytest.mark.parametrize(
    ("start", "ends"),
    [(jnp.full(4, 0.5), None), (np.full((2, 2), 0.5), (0, 1)), ((0.5,) * 4, (-math.inf, 2))],
)
def test_it_finds_a_known_array(start, ends):
    tuned = ol.tune(Weighted(start), Gap(), 50, {"weights": ends}, steps=40, **SMALL)
    found = tuned.settings["weights"]
    np.testing.assert_allclose(found, np.reshape([0.2, 0.4, 0.6, 0.8], np.shape(start)), atol=0.03)
    np.testing.assert_allclose(tuned.policy.weights, found, rtol=1e-6)
    assert type(tuned.policy.weights) is type(start)
    assert tuned.history.columns[-2] == ("weights[1, 1]" if found.ndim == 2 else "weights[3]")
    np.testing.assert_allclose(tuned.history.iloc[0, :-1], [0.5] * 4, rtol=1e-6)
    assert f"{found.flat[0]:.4g}, {found.flat[1]:.4g}" in repr(tuned).splitlines()[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*among its last steps")
def test_it_finds_a_hundred_elements():
    tuned = ol.tune(Weighted(np.full(100, 0.5)), Gap(), 50, {"weights": (0, 1)}, pairs=32, **SMALL)
    np.testing.assert_allclose(tuned.policy.weights, np.linspace(0.2, 0.8, 100), atol=0.05)
    assert len(repr(tuned).splitlines()[0]) < 100


def test_few_neighbours_show_that_a_large_array_has_not_settled(monkeypatch):
    counts = []

    def spy(policies, *arguments, **settings):
        counts.append(len(policies))
        return ol.simulate(policies, *arguments, **settings)

    monkeypatch.setattr("onlinrel_jax.search.tuning.simulate", spy)
    start = Weighted(np.full(100, 0.5))
    with pytest.warns(UserWarning, match=r"has not settled: weights=\[.*\.\.\..*\] has a regret"):
        ol.tune(start, Gap(), 50, "weights", steps=1, learning_rate=1e-3, **SMALL)
    assert max(counts) < 100


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*among its last steps")
def test_it_tunes_a_number_and_an_array_of_policies_in_a_tuple():
    over = {"policies.1.weights": (0, 1), "policies.0.place": (0, 1)}
    tuned = ol.tune(Team((Aiming(), Weighted([0.5, 0.5]))), Gap(), 50, over, steps=40, **SMALL)
    assert tuned.policy.policies[0].place == pytest.approx(0.25, abs=0.03)
    assert tuned.policy.policies[1].weights == pytest.approx([0.2, 0.8], abs=0.03)


@pytest.mark.parametrize(
    ("held", "key"),
    [((Aiming(),) * 2, 1), ([Aiming()] * 2, 1), ({"z": Aiming(), "a": Aiming()}, "a")],
)
def test_a_path_changes_one_policy_of_several(held, key):
    name = f"policies.{key}.place"
    changed = Space(Team(held), name).policy_with({name: 0.1}).policies
    assert type(changed) is type(held)
    assert [x.place for x in (changed.values() if key == "a" else changed)] == [0.6, 0.1]
    assert held[key].place == 0.6


def test_a_warm_start_keeps_what_it_has_learnt():
    warm = ol.WarmStart(ol.LinUCB(), features=[(1, 0), (0, 1)], rewards=[1, -1])
    changed = Space(warm, "alpha").policy_with({"alpha": 3.0})
    assert (changed.policy.alpha, changed.rounds) == (3, 2)
    with pytest.raises(ol.SettingError, match=r"choose from: alpha, ridge\)"):
        Space(warm, "history")
