"""One real trial, from a file or a frame."""

import numpy as np
import pandas as pd
import pytest

import onlinrel_jax as ol
from onlinrel_jax.cli.main import main
from tests.trials.arms import leaning

NAMES = ["usual", "=new", "other"]


def trial(arms=3):
    run = leaning([0.3, 0.6, 0.4][:arms], 1, 200, batch=20, floor=0.1, clicks=True).sel(seed=0)
    played, chances = run["arm"].values, run["probabilities"].values
    columns = {"arm": np.take(NAMES, played), "reward": run["paid"].values.astype(int)}
    columns |= {f"probability_{name}": x for name, x in zip(NAMES, chances.T, strict=False)}
    columns |= {"given": chances[range(200), played], "week": np.arange(200) // 20 + 1}
    columns["time"] = pd.date_range("2024-01-01", periods=200, freq="7h")
    return run, pd.DataFrame(columns)


RUN, FRAME = trial()
CHANCES = [f"probability_{name}" for name in NAMES]


def assert_as_the_history(found, run=RUN, **options):
    expected = ol.estimate_arms(run, contextual=bool(found.attrs["contextual"]), **options)
    found = found.sel(arm=[NAMES[arm] for arm in expected["arm"].values])
    np.testing.assert_allclose(found.to_array(), expected.to_array())


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (FRAME, {}),
        (FRAME.rename(columns=str.upper), {}),
        (FRAME, {"probabilities": CHANCES, "arms": NAMES}),
        (FRAME, {"probabilities": dict(zip(NAMES[1:], CHANCES[1:], strict=True))}),
        (FRAME.assign(round=np.arange(200) % 2), {}),
        (FRAME.sort_values("arm"), {"order": "time"}),
        (
            FRAME.rename(columns=lambda x: x.replace("probability_", "P ")),
            {"probabilities": "p {}"},
        ),
    ],
)
def test_a_frame_and_its_file_give_what_the_history_gives(frame, columns, tmp_path):
    assert_as_the_history(ol.estimate_arms(frame, **columns))
    frame.to_csv(path := tmp_path / "trial.csv", index=False, sep=";", decimal=",")
    assert_as_the_history(ol.estimate_arms(path, decimal=",", **columns))


def test_a_logged_bandit_serves():
    log = ol.LoggedBandit.from_frame(
        FRAME, arm="arm", reward="reward", probabilities="probability_{}"
    )
    np.testing.assert_allclose(log.propensities, FRAME["given"])
    assert_as_the_history(ol.estimate_arms(log))


def test_what_the_played_arms_propensity_is_enough_for():
    bare = FRAME.drop(columns=CHANCES)
    assert_as_the_history(ol.estimate_arms(bare, "aipw", propensity="given"), method="aipw")
    with pytest.raises(ol.SettingError, match="needs every arm's probability"):
        ol.estimate_arms(bare, propensity="given")
    run, of_two = trial(arms=2)
    assert_as_the_history(
        ol.estimate_arms(of_two[["arm", "reward", "given"]], propensity="given"), run
    )


def test_waves_and_sequences_need_no_probabilities():
    bare = FRAME[["arm", "reward", "week"]]
    found = ol.estimate_arms(bare, "batched", wave="week", versus="usual")
    assert_as_the_history(found, method="batched", batch=20, versus=0)
    assert_as_the_history(ol.estimate_arms(bare, "anytime"), method="anytime")


OFFERED = FRAME.drop(columns=CHANCES).assign(available=[FRAME["arm"][0]] + [",".join(NAMES)] * 199)


TREATED = pd.DataFrame({"arm": [1, 0, 1] * 40, "reward": 1, "propensity": 2 / 3})


def changed(row, **cells):
    frame = FRAME.astype(dict.fromkeys(cells, object))
    for name, value in cells.items():
        frame.loc[row, name] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "columns", "cause"),
    [
        (FRAME.drop(columns=CHANCES), {}, "probabilities .* are missing"),
        (FRAME.drop(columns=CHANCES[:2]), {}, "a column for each of the arms"),
        (FRAME, {"probabilities": CHANCES}, "which column is whose"),
        (changed(5, probability_usual=None), {}, "row 5, column 'probability_usual', is blank"),
        (changed(5, probability_usual=33.3), {}, "between 0 and 1"),
        (changed(5, probability_usual=0.9), {}, "row 5 add up to"),
        (changed(5, reward=None), {}, "row 5, column 'reward', is blank"),
        (
            changed(5, time="soon"),
            {"order": "time"},
            "row 5, column 'time', is no number, nor a time",
        ),
        (
            changed(5, given=0.9),
            {"propensity": "given"},
            "row 5, column 'given', is not the played",
        ),
        (FRAME.sort_values("arm"), {}, "sorted by arm"),
        (FRAME.sample(frac=1, random_state=0), {"wave": "week"}, "must stand together"),
        (FRAME[FRAME["arm"] == "usual"][["arm", "reward"]], {}, "only the arm"),
        (OFFERED, {"method": "ipw", "propensity": "given"}, "not always on offer"),
        (TREATED, {}, "must be that of the arm that was given"),
        (changed(5, arm="stray"), {}, "arm 'stray' has no column"),
        (FRAME[:0], {}, "no rows"),
        (FRAME, {"reward": "outcome"}, "no column 'outcome'"),
    ],
)
def test_refusals(frame, columns, cause):
    with pytest.raises(ol.SettingError, match=cause):
        ol.estimate_arms(frame, **columns)


def test_the_command(tmp_path, capsys):
    FRAME.to_csv(path := tmp_path / "trial.csv", index=False)
    assert (
        main(
            [
                "arms",
                str(path),
                "--versus=usual",
                "--level=0.9",
                "--no-contextual",
                f"--out={tmp_path}",
            ]
        )
        == 0
    )
    expected = ol.estimate_arms(RUN, level=0.9, versus=0)
    assert f"{expected['low'].sel(arm=1).item():.4g}" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "differences.csv")
    assert table["arm"].tolist() == ["'=new", "other"]
    np.testing.assert_allclose(table["high"], expected["high"])
    assert pd.read_csv(tmp_path / "arms.csv")["plays"].sum() == 200
    assert main(["arms", str(path), "--probabilities", "usual=given", "other=given"]) == 2
    assert "add up to" in capsys.readouterr().err
