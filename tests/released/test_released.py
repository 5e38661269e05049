"""Programs written against a release keep working, and what it stored still opens."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.released import record

KINDS = ["plain", "summary", "log", "study"]
# Each has its step in CHANGELOG.md.
CHANGED_ON_PURPOSE = {
    ("LinearBandit", "arms POSITIONAL_OR_KEYWORD None"): "arms POSITIONAL_OR_KEYWORD 10"
}


@pytest.fixture(params=["acca00c", "7b01694"])
def release(request):
    return Path(__file__).with_name(request.param)


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def test_every_name_takes_the_arguments_that_it_took(release):
    now = record.names()
    for name, old in recorded(release, "names").items():
        assert name in now
        old = [CHANGED_ON_PURPOSE.get((name, each), each) for each in old]
        # What was required may have gained a default.
        loosened = {each.rpartition(" ")[0] + " required": each for each in now[name]}
        old = [loosened.get(each, each) for each in old]
        positional = [each for each in old if "POSITIONAL" in each]
        assert now[name][: len(positional)] == positional, name
        assert set(old) <= set(now[name]), name
        assert not [each for each in now[name] if each not in old and "required" in each], name


def test_every_flag_keeps_its_default_and_its_choices(release):
    now = record.flags()
    for flag, (default, *choices) in recorded(release, "flags").items():
        assert now[flag][0] == default, flag
        assert set(choices) <= set(now[flag][1:]), flag


@pytest.mark.slow
def test_a_root_seed_keeps_its_draws(release):
    now = record.draws()
    for name, old in recorded(release, "draws").items():
        # Hardware moves the last bit of a logarithm.
        tolerance = 0 if name in ("bits", "uniform", "split", "fold_in") else 1e-6
        np.testing.assert_allclose(now[name], old, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_result_opens_whole_and_gives_the_same_tables(release, kind):
    result = ol.load(release / f"{kind}.nc")
    stored = xr.load_dataset(release / f"{kind}.nc", engine="h5netcdf")
    for name, variable in stored.variables.items():
        assert result[name].variable.equals(variable), name
    assert {name: result.attrs[name] for name in stored.attrs} == stored.attrs
    now = record.statistics(result)
    for column, old in recorded(release, "statistics")[kind].items():
        np.testing.assert_allclose(now[column], old, rtol=1e-9, err_msg=column)


@pytest.mark.slow
def test_the_same_calls_and_study_file_give_the_same_results(release):
    for kind, now in record.results(release / "study.toml").items():
        old = xr.load_dataset(release / f"{kind}.nc", engine="h5netcdf")
        for name, variable in old.variables.items():
            if variable.dtype.kind == "f":
                xr.testing.assert_allclose(now[name].variable, variable, rtol=1e-4, atol=1e-4)
            else:
                xr.testing.assert_equal(now[name].variable, variable)
        assert set(old.attrs) <= set(now.attrs)
