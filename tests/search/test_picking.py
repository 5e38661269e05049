import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.core.labels import Label
from tests.helpers import Aiming, Gap, assert_within_errors, simulate

SMALL = {"instances": 64, "held_out": 64, "progress": False}
NEAR, FAR = ol.grid(Aiming, place=[0.1, 0.25, 0.5]), ol.grid(Aiming, place=[0.5, 0.7, 0.9])


@pytest.mark.slow
def test_each_familys_winner_is_played_on_other_instances():
    with pytest.warns(UserWarning, match=r"far\(place=0.5\) lies at the edge.*smaller") as caught:
        picked = ol.pick_best({"near": NEAR, "far": FAR, "one": Aiming(0.3)}, Gap(), 50, **SMALL)
    assert len(caught) == 1
    assert {k: x.place for k, x in picked.policies.items()} == {
        "near": 0.25,
        "far": 0.5,
        "one": 0.3,
    }
    assert not set(picked.trials["instance"].values) & set(picked.result["instance"].values)
    again = simulate(picked.policies, Gap(), 50, instances=64)
    np.testing.assert_array_equal(picked.result["regret"], again["regret"])
    assert "near(place=0.25)" in repr(picked)


@pytest.mark.parametrize("policies", [NEAR, [NEAR]])
def test_a_family_is_read_from_the_labels_and_a_reward_is_better_high(policies):
    picked = ol.pick_best(policies, Gap(), 50, metric="reward", **SMALL)
    assert picked.labels == {"Aiming": "Aiming(place=0.25)"}


class Lucky(Aiming):
    """All its settings are equally good, and each has luck of its own."""

    def select(self, state, offer, key):
        return ol.Choice(((ol.random.uniform(key) + self.place) % 1 < 0.5).astype(int))


@pytest.mark.filterwarnings("ignore:the winner")
@pytest.mark.slow
def test_the_winner_does_not_keep_its_luck():
    grid, options = ol.grid(Lucky, place=np.arange(8) / 8), SMALL | {"held_out": 64}
    picks = [ol.pick_best(grid, Gap(1), 50, root_seed=x, **options) for x in range(20)]
    assert np.mean([ol.summarize(x.trials)["mean"].min() for x in picks]) < 24.7
    assert_within_errors([ol.summarize(x.result)["mean"].item() for x in picks], 25, 3)


@pytest.mark.slow
def test_a_study_picks_in_each_cell(tmp_path):
    settings = {
        "horizon": 50,
        "instances": 64,
        "environment": {"kind": Gap},
        "policies": {"Mine": {"kind": Aiming}, "Still": {"kind": Aiming, "place": 0.4}},
        "sweep": {"environment.gap": [0.1, -0.1], "policies.Mine.place": [0.1, 0.25, 0.5]},
        "pick_best": {"instances": 64},
    }
    study = ol.Study(settings)
    assert study.cost().runs == 2 * 64 * (4 + 2)
    with pytest.warns(UserWarning, match=r"gap=-0.1: the winner Mine\(place=0.5\) lies at the"):
        result = study.run(tmp_path, progress=False)
    winners = [["Mine(place=0.25)", "Mine(place=0.5)"], ["Still", "Still"]]
    assert ol.load(tmp_path / "result.nc")["winner"].values.tolist() == winners
    direct = simulate(Aiming(0.5), Gap(-0.1), 50, instances=64)
    np.testing.assert_array_equal(
        result["regret"].sel(policy="Mine", gap=-0.1), direct["regret"][0]
    )
    assert "| Mine | **" in (tmp_path / "table.md").read_text()
    assert study.cost(tmp_path).new_runs == 0


@pytest.mark.parametrize(
    ("policies", "environment", "options", "message"),
    [
        ([NEAR, FAR], Gap(), {}, "two policies have the label"),
        (NEAR, Gap(), {"metric": "regert"}, "did you mean 'regret'"),
        (NEAR, ol.LoggedBandit([0, 1], [0, 1], uniform=True), {}, "split its rows"),
    ],
)
def test_what_cannot_be_fair_is_refused(policies, environment, options, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.pick_best(policies, environment, 10, **options)


def test_a_label_may_hold_parts_and_words():
    label = Label.parsed("My (new)(rule=Optimism(alpha=1, b=2), explore=ucb, x=1e-05)")
    assert label == ("My (new)", {"rule": "Optimism(alpha=1, b=2)", "explore": "ucb", "x": 1e-5})
