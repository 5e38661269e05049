import math

import numpy as np
import optax
import pytest

import onlinrel_jax as ol
from tests.helpers import Aiming, Gap, Stateless, simulate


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
