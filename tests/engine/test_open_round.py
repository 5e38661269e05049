"""Games whose environment says what a choice means."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Always, Gap, Stateless, assert_within_errors, simulate


class Duels(ol.Environment):
    """Arm a is worth a. The context is the round, and the winner is observed."""

    def draw(self, instance, round, key):
        return ol.Round(jnp.eye(3), context={"round": round})

    def respond(self, instance, drawn, choice, key):
        first, second = choice.arm
        wins = ol.random.uniform(key) < jax.nn.sigmoid(1.0 * (first - second))
        return ol.Outcome(wins, 4 - first - second, {"wins": wins}, legal=first != second)


class Duellist(ol.Policy):
    """It plays (1, 0), or with some chance (2, 1), and checks what it is told."""

    chance: float = 0.5

    def init(self, problem, key):
        return {"wins": 0, "rounds": 0, "wrong": False}

    def select(self, state, offer, key):
        first = 1 + (ol.random.uniform(key) < self.chance)
        return ol.Choice((first, first - 1), note=offer.context["round"])

    def update(self, state, feedback):
        rounds = jnp.array([feedback.note, feedback.context["round"]]) == feedback.round
        rows = jnp.array([x.argmax() for x in feedback.features]) == jnp.array(feedback.arm)
        return {
            "wins": state["wins"] + feedback.observed["wins"],
            "rounds": state["rounds"] + 1,
            "wrong": state["wrong"] | ~rounds.all() | ~rows.all(),
        }

    def faults(self, state):
        return {"it was told of another round": state["wrong"]}


DELAYED, RUNS = Duels(delay=2, batch=3), {"seeds": 64, "record": 20, "traces": "arm"}


@pytest.fixture(scope="module")
def duels():
    return simulate(Duellist(), DELAYED, 20, keep_states=True, metrics="switches", **RUNS)


def test_regret_is_the_sum_of_the_gaps_and_late_feedback_is_whole(duels):
    xr.testing.assert_allclose(
        duels["regret"],
        (4 - duels["arm.0"] - duels["arm.1"]).cumsum("round").assign_coords(round=duels["round"]),
    )
    assert "realized_regret" not in duels
    assert_within_errors(duels["reward"][0, 0, :, -1] / 20, 1 / (1 + np.exp(-1)))
    learnt = ol.saved_state(duels, "Duellist", seed=5).arrays
    assert learnt["rounds"] == 16
    assert learnt["wins"] == duels["reward"].sel(seed=5, round=16)
    np.testing.assert_array_equal(
        duels["switches"][..., -1], (duels["arm.0"].diff("round") != 0).sum("round")
    )


def test_it_resumes_from_a_file(duels, tmp_path):
    part = simulate(Duellist(), DELAYED, 20, until=7, keep_states=True, metrics="switches", **RUNS)
    ol.save(part, tmp_path / "part.nc")
    whole = simulate(
        Duellist(), DELAYED, 20, resume=ol.load(tmp_path / "part.nc"), keep_states=True
    )
    xr.testing.assert_equal(whole, duels)


@pytest.mark.slow
def test_it_works_in_a_study_under_inspection_and_in_tuning(duels, tmp_path):
    settings = {"environment": {"kind": Duels, "delay": 2, "batch": 3}, "horizon": 20, "seeds": 64}
    settings |= {"policies": {"D": {"kind": Duellist}}, "sweep": {"policies.D.chance": [0.5, 1]}}
    study = ol.Study(settings).run(tmp_path, progress=False)
    np.testing.assert_array_equal(study["regret"][0], duels["regret"][0])
    assert (ol.band(study)["mean"][1] == study["round"]).all()
    run = ol.inspect_run(Duellist(), DELAYED, 20, seed=5)
    np.testing.assert_array_equal(run["played.0"], duels["arm.0"][0, 0, 5])
    options = {"steps": 30, "instances": 64, "held_out": 64, "progress": False}
    assert ol.tune(Duellist(), Duels(), 20, {"chance": (0, 1)}, **options).settings["chance"] > 0.95


class Twins(Stateless):
    def select(self, state, offer, key):
        return ol.Choice((1, jnp.where(offer.round < 4, 0, 1)))


def test_an_illegal_choice_stops_the_run_with_its_round():
    with pytest.raises(ol.SimulationError, match=r"round 4: Duels\.respond says .* not legal"):
        simulate(Twins(), Duels(), 9)


@pytest.mark.parametrize(
    ("play", "cause"),
    [
        (
            lambda: simulate(ol.LinUCB(), Duels(), 9),
            r"LinUCB cannot play this game: Duels\.respond fails on its choice of int32\[\].*line",
        ),
        (lambda: simulate(Twins(), Gap(), 9), "Twins cannot play .* the arm must be one integer"),
        (lambda: ol.Agent(Twins(), 2, 2, 9).select(np.eye(2)), "Agent the arm must be one integer"),
        (lambda: simulate(Twins(), Duels(), 9, metrics="simple_regret"), "means or rewards"),
        (lambda: ol.export_log(Duellist(), Duels(), 9), "games of one arm a round"),
        (lambda: ol.Corrupted(Duels()), "responds already"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_cause(play, cause):
    with pytest.raises(ol.SettingError, match=cause):
        play()


class Ball(ol.Environment):
    def draw(self, instance, round, key):
        return ol.Round(jnp.eye(2))

    def respond(self, instance, drawn, choice, key):
        return ol.Outcome(choice.arm[0], 1 - choice.arm[0])


def test_a_choice_may_be_a_vector_but_not_nan():
    class Points(Stateless):
        def select(self, state, offer, key):
            return ol.Choice(jnp.array([0.25, jnp.sqrt(5.0 - offer.round)]))

    result = simulate(Points(), Ball(), 5, traces="arm")
    assert (result["regret"][..., -1], result["arm"].values[0, 0, 0, 0].tolist()) == (
        3.75,
        [0.25, 2],
    )
    with pytest.raises(ol.SimulationError, match="round 6: its scores hold NaN"):
        simulate(Points(), Ball(), 9)


class Priced(ol.Round):
    costs: jax.Array = None


class Budget(ol.Environment):
    """Arm 1 pays 1 and costs 5, and arm 0 pays 0.5 and costs 1. The best earns 5 from 10."""

    def init(self, key):
        return {"left": 10.0, "earned": 0.0}

    def draw(self, purse, round, key):
        means = jnp.array([0.5, 1])
        return Priced(jnp.eye(2), means, means, costs=jnp.array([1.0, 5]))

    def react(self, purse, drawn, choice):
        left = purse["left"] - drawn.costs[choice.arm]
        return {"left": left, "earned": purse["earned"] + drawn.means[choice.arm]}

    def respond(self, purse, drawn, choice, key):
        after = self.react(purse, drawn, choice)
        done, plain = after["left"] <= 0, super().respond(purse, drawn, choice, key)
        return dataclasses.replace(plain, gap=done * (5 - after["earned"]), done=done)


def test_a_run_that_is_done_earns_no_more_and_is_still_compared():
    class Stops(Always):
        def should_stop(self, state, offer):
            return offer.round > 99

    policies = {"thrifty": Stops(0), "lavish": Always(1)}
    result = simulate(policies, Budget(), 30, seeds=2, metrics="rounds_played")
    final = result.sel(round=30, instance=0, seed=0)
    assert [final[x].values.tolist() for x in ("regret", "reward", "rounds_played")] == [
        [0, 3],
        [5, 2],
        [10, 2],
    ]
    assert ol.compare(result)["difference"].item() == -3


def test_the_response_has_a_key_of_its_own_which_all_policies_share():
    class Twice(Gap):
        def draw(self, instance, round, key):
            return ol.Round(jnp.eye(2), context=ol.random.normal(key))

        def respond(self, instance, drawn, choice, key):
            return ol.Outcome(drawn.context * ol.random.normal(key), 0)

    first, second = simulate({"a": Always(0), "b": Always(1)}, Twice(), 1, seeds=500)["reward"]
    np.testing.assert_array_equal(first, second)
    assert_within_errors(first.values.ravel(), 0)


@pytest.mark.parametrize("arms", [4, 200])
def test_reward_of_has_one_meaning_at_every_size(arms):
    class Generous(ol.LinearBandit):
        def reward_of(self, drawn, arm, key):
            return super().reward_of(drawn, arm, key) + 100

    plain, more = (scan(ol.Game(Always(), x(2, arms), 3)) for x in (ol.LinearBandit, Generous))
    np.testing.assert_allclose(more.reward, plain.reward + 100)


def scan(game):
    return jax.lax.scan(game.step, game.init(), length=game.horizon)[1]


def test_a_wrapper_does_not_pass_over_reward_of():
    class Generous(Gap):
        def reward_of(self, drawn, arm, key):
            return 100

    with pytest.raises(ol.SettingError, match="its own reward_of"):
        ol.Tiring(Generous())


def test_a_run_that_is_done_still_gives_its_warnings():
    class Worried(Always):
        def warnings(self):
            return {"it worries": lambda *_: True}

    with pytest.warns(ol.PolicyWarning, match="it worries"):
        simulate(Worried(0), Budget(), 30)
