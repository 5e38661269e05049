from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from tests.helpers import Always, Gap, result_of, simulate


@pytest.fixture(scope="module")
def result():
    policies = {"δ = 0.1, “ü”": Always(0), "007": Always(1)}
    return simulate(policies, Gap(), 5, seeds=[4, 2], root_seed=2**64 - 1, traces=["arm"])


def test_a_result_comes_back_whole(result, tmp_path):
    path = tmp_path / "new folder" / "résultat.nc"
    ol.save(result, path)
    xr.testing.assert_identical(ol.load(path), result)
    ol.save(ol.load(path).isel(seed=[0]), path)
    xr.testing.assert_identical(ol.load(str(path)), result.isel(seed=[0]))


def test_a_file_of_format_1_opens():
    result = ol.load(Path(__file__).parent / "format1.nc")
    assert result["policy"].values.tolist() == ["LinRel", "OnLinRel", "SupLinRel"]
    assert result["regret"].shape == (3, 2, 3, 4)
    assert ol.summarize(result)["mean"].tolist() == pytest.approx([8.547, 10.515, 25.052], abs=1e-3)


def test_a_failed_save_keeps_the_old_file(result, tmp_path):
    path = tmp_path / "result.nc"
    ol.save(result, path)
    with pytest.raises((TypeError, ValueError)):
        ol.save(result.assign_attrs(unwritable=object()), path)
    xr.testing.assert_identical(ol.load(path), result)
    assert list(tmp_path.iterdir()) == [path]


def test_other_files_are_refused_by_name(result, tmp_path):
    path = tmp_path / "result.nc"
    with pytest.raises(FileNotFoundError):
        ol.load(path)
    ol.save(result.assign_attrs(format_version=2), path)
    with pytest.raises(ol.SettingError, match=r"result format 2.*upgrade"):
        ol.load(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ol.SettingError, match=r"result\.nc is damaged"):
        ol.load(path)
    result.drop_attrs().to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ol.SettingError, match="not a result file"):
        ol.load(path)


def test_a_file_that_another_process_has_locked_opens(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    result = result_of(np.ones((1, 2, 1, 3)))
    ol.save(result, tmp_path / "result.nc")
    with (tmp_path / "result.nc").open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # It binds every other opening, in any process.
        xr.testing.assert_equal(ol.load(tmp_path / "result.nc"), result)
