import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import binom

import onlinrel_jax as ol
from tests.helpers import Always, assert_within_errors, simulate

ran_out = pytest.mark.filterwarnings("ignore:the log ran out")


class Fixed(Always):
    def wrap_learner(self, wrapper):
        return self


class Counter(ol.Policy):
    """Plays at random, and stops the run unless it has learnt exactly once in each round."""

    def wrap_learner(self, wrapper):
        return self

    def init(self, problem, key):
        return 0, 0

    def select(self, state, offer, key):
        return ol.Uniform().select(None, offer, key)

    def update(self, state, feedback):
        return state[0] + 1, feedback.round

    def faults(self, state):
        return {"a rejected row was counted": state[0] != state[1]}


def test_replay_is_unbiased_for_unequal_propensities():
    arm = np.repeat([0, 1], [1800, 200])
    log = ol.LoggedBandit(arm, reward=arm == 0, propensity=np.where(arm, 0.1, 0.9))
    result = simulate(ol.Uniform(), log, 100, seeds=256)
    assert_within_errors(result["reward"][0, 0, :, -1] / 100, 0.5)
    assert set(result) == {"reward", "accepted", "log_error"}
    with pytest.raises(ol.SettingError, match="no regret"):
        ol.summarize(result)


@pytest.mark.slow
def test_a_log_that_runs_out_is_neither_wrapped_nor_padded():
    log = ol.LoggedBandit(np.arange(1000) % 10, np.ones(1000), uniform=True)
    with pytest.warns(UserWarning, match="the log ran out in 128 of 128 runs"):
        result = simulate([Counter(), Fixed(3)], log, 500, seeds=64, record=500, traces=["arm"])
    random, fixed = result["accepted"].values[:, 0]
    assert_within_errors(random, 100)
    assert (fixed == 100).all()
    played = (result["round"] <= result["accepted"]).transpose(*result["reward"].dims)
    np.testing.assert_array_equal(result["reward"], np.where(played, result["round"], np.nan))
    np.testing.assert_array_equal(result["arm"] >= 0, played)
    assert (ol.summarize(result, metric="reward")[["round", "mean"]] == random.min()).all(axis=None)


def test_more_seeds_do_not_shrink_the_error_of_a_small_log():
    rewards = np.random.default_rng(0).random(400) < 0.3
    log = ol.LoggedBandit(np.arange(400) % 2, rewards, uniform=True)
    result = simulate({"0": Fixed(0), "1": Fixed(1)}, log, 200, seeds=512)
    textbook = 200 * rewards.std() / 200**0.5
    assert ol.summarize(result, metric="reward")["se"].tolist() == pytest.approx(
        [textbook] * 2, 0.1
    )
    assert ol.compare(result, metric="reward")["se"].item() == pytest.approx(2**0.5 * textbook, 0.1)
    for kind in ("pointwise", "simultaneous"):
        band = ol.band(result, metric="reward", kind=kind).isel(round=-1)
        assert (band["high"] - band["mean"] > 1.7 * textbook).all()


@pytest.mark.slow
def test_replays_of_simulated_logs_cover_the_true_value_of_a_learner():
    logs, generator = 150, np.random.default_rng(1)

    def world(rows):
        x = generator.choice([-1.0, 1.0], rows)
        means = 0.5 + np.outer(x, [0.3, -0.1, 0])
        return x, 1.0 * (generator.random((rows, 3)) < means)

    class Online(ol.Environment):
        def arms_share_features(self):
            return True

        def draw(self, instance, round, key):
            coin, *chances = ol.random.uniform(key, (4,))
            x = jnp.where(coin < 0.5, -1.0, 1.0)
            means = 0.5 + x * jnp.array([0.3, -0.1, 0])
            return ol.Round(jnp.tile(jnp.array([x, 1]), (3, 1)), means, jnp.array(chances) < means)

    def replayed():
        x, rewards = world(500)
        chances = np.where(x[:, None] > 0, [0.2, 0.2, 0.6], [0.5, 0.3, 0.2])
        arm = (generator.random((500, 1)) > chances.cumsum(1)).sum(1)
        taken = np.arange(500), arm
        raw = {"standardize": False, "normalize": False}
        log = ol.LoggedBandit(arm, rewards[taken], chances[taken], x[:, None], **raw)
        result = simulate(ol.LinUCB(), log, 60, seeds=32, record=1)
        return ol.summarize(result, metric="reward").iloc[0]

    truth = simulate(ol.LinUCB(), Online(), 60, seeds=4096, record=1)["reward"].values.ravel()
    found = pd.DataFrame([replayed() for _ in range(logs)])
    assert_within_errors(found["mean"], truth.mean(), 3, truth.std() / len(truth) ** 0.5)
    covered = (found["low"] < truth.mean()) & (truth.mean() < found["high"])
    assert covered.mean() > 0.95 - 3 * (0.95 * 0.05 / logs) ** 0.5
    assert found["se"].mean() < 2 * found["mean"].std()


@pytest.mark.slow
def test_an_exported_run_replays_to_the_value_of_the_environment(tmp_path):
    environment = ol.LinearBandit(2, 3, theta=[0.8, -0.6])
    frame = ol.export_log(ol.EpsilonGreedy(0.6), environment, 20_000, seed=2)
    run = simulate(ol.EpsilonGreedy(0.6), environment, 20_000, seeds=[2])
    assert frame["reward"].sum() == pytest.approx(run["reward"][..., -1].item(), 1e-5)
    frame.to_csv(tmp_path / "log.csv")
    columns = {name: name for name in ("arm", "reward", "propensity")}
    log = ol.LoggedBandit.from_file(tmp_path / "log.csv", arm_features="arm{}_", **columns)
    replayed, true = (
        ol.summarize(simulate(ol.LinUCB(), x, 200, seeds=128), metric="reward").iloc[0]
        for x in (log, environment)
    )
    assert abs(replayed["mean"] - true["mean"]) < 3 * np.hypot(replayed["se"], true["se"])


@ran_out
@pytest.mark.slow
def test_a_study_of_a_log_is_reported_and_resumed(tmp_path):
    generator = np.random.default_rng(0)
    columns = {"a": generator.choice(["u", "v"], 300), "r": generator.random(300), "x": range(300)}
    pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
    environment = {"kind": "LoggedBandit", "path": "log.csv", "arm": "a", "reward": "r"}
    settings = {
        "seeds": 8,
        "piece_runs": 4,
        "environment": environment | {"uniform": True, "features": ["x"]},
        "policies": {"LinUCB": {}, "Uniform": {}},
        "sweep": {"horizon": [50, 400]},
    }
    result = ol.Study(settings, folder=tmp_path).run(tmp_path / "out", progress=False)
    table = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert table["round"].tolist() == [50, result["accepted"][:, 1].min() // 2 * 2] * 2
    assert table["se"].notna().all()
    xr.testing.assert_equal(ol.load(tmp_path / "out" / "result.nc"), result)
    assert ol.Study(settings, folder=tmp_path).cost(tmp_path / "out").new_runs == 0
    pd.DataFrame(columns | {"x": [9, *range(299)]}).to_csv(tmp_path / "log.csv", index=False)
    assert ol.Study(settings, folder=tmp_path).cost(tmp_path / "out").new_runs == 32


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("0,1,.5 1,0,0", {}, "row 3, column 'p', holds 0"),
        ("0,1,1.2 1,0,.5", {}, "row 2, column 'p', holds 1.2"),
        ("0,1,.5 1,0,", {}, "row 3, column 'p', is blank"),
        ("0,,.5 1,0,.5", {}, "row 2, column 'r', is blank"),
        ("0,1,.5 2,0,.5", {"arms": 2}, "row 3, column 'a', holds 2, which is not among"),
        ("0,1,.5 2,0,.4", {}, "never plays arm 1"),
        ("u,1,.5 v,0,.4", {"arms": ["u", "v", "w"]}, "never plays arm 'w'"),
        ("0,1,1 1,0,1", {}, "every propensity is 1"),
        ("0,1,.25 1,0,.25", {}, "some arm is never played"),
        ("0,1,.5 1,0,.5", {"propensity": None}, "propensity is needed, or else uniform"),
        ("0,1,.5 1,0,.5", {"features": ["r"]}, "'r' is an outcome"),
    ],
)
def test_a_log_that_cannot_serve_is_refused_by_name(tmp_path, rows, options, message):
    (path := tmp_path / "log.csv").write_text("a,r,p\n" + rows.replace(" ", "\n"))
    roles = {"arm": "a", "reward": "r", "propensity": "p"}
    with pytest.raises(ol.SettingError, match=message):
        simulate(ol.Uniform(), ol.LoggedBandit.from_file(path, **roles | options), 1)


def test_a_log_that_contradicts_its_propensities_gives_no_number():
    log = ol.LoggedBandit(np.repeat([0, 1], [900, 100]), np.ones(1000), uniform=True)
    message = "arm 0 was played 1.8 times as often.*propensities are wrong"
    with pytest.raises(ol.SettingError, match=message):
        simulate(ol.Uniform(), log, 10)
    with pytest.raises(ol.SettingError, match=message):
        ol.estimate_value([1, 0], log)


@pytest.mark.parametrize(
    ("arms", "propensities", "message"),
    [
        ([0, 1], [1, 0.5], "other arms had no chance"),
        ([0, 1, 1, 2] * 500, [0.5, 0.4, 0.6, 0.5] * 500, "arm 0 was played 0.5 times as often"),
    ],
)
def test_a_replay_that_would_be_biased_is_refused(arms, propensities, message):
    with pytest.raises(ol.SettingError, match=f"{message}.*pass available.*estimate_value"):
        simulate(ol.Uniform(), ol.LoggedBandit(arms, arms, propensities), 1)


def test_columns_of_a_frame():
    frame = pd.DataFrame({"a": [True, False], "r": pd.array([True, False], "boolean")})
    log = ol.LoggedBandit(frame["a"], frame["r"], uniform=True, arms=[False, True])
    assert (log.played.tolist(), log.rewards.tolist()) == ([1, 0], [1, 0])
    with pytest.raises(ol.SettingError, match="'r' is an outcome"):
        ol.LoggedBandit(frame["a"], frame["r"], None, frame[["r"]], uniform=True)


@pytest.mark.parametrize("clicks", [0.7, 2, 4.5])
def test_bands_cover_when_clicks_are_rare(clicks):
    """One arm, so that each count of clicks gives one band, and the coverage is exact."""
    coverage = 0
    for count in range(14):
        log = ol.LoggedBandit(np.zeros(500), np.arange(500) < count, uniform=True)
        result = simulate(ol.Uniform(), log, 500, seeds=64, record=1)
        band = ol.summarize(result, metric="reward").iloc[0]
        coverage += binom.pmf(count, 500, clicks / 500) * (band["low"] < clicks < band["high"])
    assert coverage > 0.93
    with pytest.raises(ol.SettingError, match="lost 'log_error'"):
        ol.summarize(result[["reward"]], metric="reward")
