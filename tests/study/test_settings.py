"""Reading a study file. What cannot be used is refused before any work, by file and key."""

import re

import pytest

import onlinrel_jax as ol
from tests.helpers import ROOT

HEAD = "horizon = 10\n[policies.LinUCB]\n"
SWEEP = HEAD + "[sweep]\n"
MINE = 'horizon = 10\n[policies.A]\nkind = "mine:Mine"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "alhpa = 1", "policies.LinUCB.alhpa: .*did you mean 'alpha'"),
        (HEAD + 'alpha = "1"', "policies.LinUCB.alpha: alpha must be a finite number"),
        (HEAD + "alpha = [1, 2]", r"policies.LinUCB.alpha: .*under \[sweep\]"),
        (HEAD + "ridge = 0", "policies.LinUCB.ridge: .*above 0"),
        (HEAD + "seeds = 4", "policies.LinUCB.seeds: .*top of the file"),
        (HEAD + "alpha = 0,5", "not TOML.*line 3"),
        (HEAD + 'alpha = {function = "mine:favorite"}', "did you mean 'favourite'"),
        (HEAD + "[policies.onlinrel]", "policies.onlinrel.kind: .*did you mean 'OnLinRel'"),
        (HEAD + "[enviroment]", "enviroment: .*did you mean 'environment'"),
        (HEAD + "[environment]\nnoise = 0.1", "environment.noise: noise must be text"),
        (HEAD + "[environment]\ndim = 1e6", "dim=1,000,000"),
        (HEAD + '[environment]\nkind = "LinUCB"', "environment.kind"),
        (HEAD + '[environment]\nkind = "ArrayBandit"', "environment.features is missing"),
        (HEAD + '[environment]\ntheta = {file = "no.npy"}', "environment.theta: .*no.npy"),
        (HEAD + '[environment]\ntheta = {file = "mine.py"}', "mine.py as a .npy array"),
        ("seed = 3\n" + HEAD, "seed: .*did you mean 'seeds'"),
        ("seeds = 2.5\n" + HEAD, "seeds must be a whole number"),
        ("seeds = 1e9\ninstances = 1000\n" + HEAD, "TB of memory.*summary"),
        ('summary = "yes"\n' + HEAD, "summary must be true or false"),
        ('summary = true\ntraces = ["arm"]\n' + HEAD, "traces cannot be kept with summary"),
        ("[policies.LinUCB]", "horizon is missing"),
        ("horizon = 10", "policies is missing"),
        ('horizon = 10\npolicies = ["LinUCB"]', "policies must be a table"),
        (SWEEP + '"environment.dims" = [1]', "sweep.\"environment.dims\": .*did you mean 'dim'"),
        (SWEEP + '"environment.dim" = [2, 0]', 'sweep."environment.dim": .*not 0'),
        (SWEEP + '"environment.dim" = 2', "must be a list"),
        (SWEEP + '"environment.dim" = []', "no values"),
        (SWEEP + '"environment.dim" = [2, 2.0]', "repeats"),
        (SWEEP + '"environment.dim" = [2]\nenvironment.dim = [3]', "given twice"),
        (SWEEP + '"policies.LinUBC.alpha" = [1]', "did you mean 'policies.LinUCB'"),
        (SWEEP + "dim = [1]", 'need their table, as "environment.dim"'),
        (SWEEP + "seeds = [1, 2]", "cannot be swept"),
        (SWEEP + "".join(f"environment.{x} = {[*range(1, 999)]}\n" for x in "abc"), "10,000 comb"),
        (MINE + 'weight = "2"', "policies.A.weight: weight must be a number"),
        (MINE + "window = 2.5", "policies.A.window: window must be a whole number"),
        (MINE.replace("Mine", "Mien"), "did you mean 'Mine'"),
        (MINE.replace("mine:", "yours:"), "cannot import yours"),
        (MINE.replace("mine:", "mine.py:"), "cannot import mine.py"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_study_is_refused(text, message, tmp_path, write_policy, compilations):
    write_policy(0)
    (path := tmp_path / "study.toml").write_text(text)
    with pytest.raises(ol.SettingError, match=f"^{re.escape(str(path))}.*{message}"):
        ol.Study.from_file(path).run(tmp_path / "out")
    assert not compilations
    assert not (tmp_path / "out").exists()


def test_a_file_as_windows_saves_it_and_as_people_type_it(tmp_path):
    text = "horizon = 1e5\nseeds = 1_000\n[policies.LinUCB]\n[sweep]\nenvironment.dim = [2, 3]\n"
    (path := tmp_path / "study.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    study = ol.Study.from_file(path)
    assert study.cost()[:4] == (2, 1, 2000, 2000)
    assert [request.horizon for request in study._sweep.requests] == [100_000] * 2


def test_a_module_hidden_by_another_of_its_name_is_refused(tmp_path):
    (tmp_path / "json.py").touch()
    with pytest.raises(ol.SettingError, match=r"json\.py is hidden"):
        ol.Study({"horizon": 1, "policies": {"json:Mine": {}}}, folder=tmp_path)


def test_the_figure2_study_is_the_commands_figure2():
    (request,) = ol.Study.from_file(ROOT / "experiments/figure2.toml")._sweep.requests
    assert (request.policies, request.environment) == (ol.figure2_policies(), ol.LinearBandit())
    assert (request.horizon, request.runs) == (5000, 512)


@pytest.mark.slow
def test_the_study_of_figure2s_choices_is_whole():
    assert ol.Study.from_file(ROOT / "experiments/figure2_choices.toml").cost()[:2] == (24, 4)
