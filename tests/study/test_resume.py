"""Running a study again does only the work that is new, and never serves stale numbers."""

import importlib
import io
import os
import shutil
import sys

import jax
import numpy as np
import pytest
import xarray as xr

import onlinrel_jax as ol
from onlinrel_jax.study.store import Store
from onlinrel_jax.vetting.fingerprint import software

pytestmark = pytest.mark.xdist_group("resume")


def alphas(*values):
    return {"policies.LinUCB.alpha": list(values)}


@pytest.mark.parametrize(
    ("changes", "new_runs"),
    [
        ({}, 0),
        ({"policies": {"renamed": {"kind": "LinUCB", "alpha": 1}, "LinUCB": {}}}, 0),
        ({"seeds": [4, 1], "instances": [2]}, 0),
        ({"seeds": 7}, 6),
        ({"instances": 4, "seeds": 6, "piece_runs": 100}, 9),
        ({"sweep": alphas(0.5, 1)}, 15),
        ({"sweep": {"horizon": [20, 30]}}, 15),
        ({"sweep": {"environment.noise_sd": [0.1**0.5, 1]}}, 15),
        ({"policies": {"LinUCB": {"ridge": 1.001}}}, 15),
        ({"environment": {"dim": 2, "arms": 3, "noise": "uniform"}}, 15),
        ({"horizon": 21}, 15),
        ({"record": 5}, 15),
        ({"root_seed": 1}, 15),
        ({"dtype": "float64"}, 15),
        ({"traces": ["arm"]}, 15),
        ({"summary": True}, 15),
    ],
    ids=str,
)
@pytest.mark.slow
def test_only_new_work_runs(run, changes, new_runs):
    run()
    again = run(**changes)
    assert again.attrs["new_runs"] == new_runs
    xr.testing.assert_allclose(again, run("fresh", **changes), atol=1e-5)


@pytest.mark.parametrize(
    ("before", "after", "new_runs"),
    [
        ((6, 2), (9, 2), 6),
        ((6, 2), (6, 3), 18),  # A piece of several instances cannot take more seeds.
        ((6, 2), (5, 2), 2),
        ((3, 5), (3, 6), 3),
        ((1, 5), (3, 5), 10),
        ((3, 5), (1, 5), 0),
    ],
)
def test_a_summary_reuses_whole_pieces(run, before, after, new_runs):
    def summary(out, sizes, **changes):
        return run(out, summary=True, instances=sizes[0], seeds=sizes[1], **changes)

    summary("out", before)
    again = summary("out", after, piece_runs=100)
    assert again.attrs["new_runs"] == new_runs
    xr.testing.assert_allclose(again, summary("fresh", after), atol=1e-5)


def test_one_changed_cell_of_a_data_file_is_noticed(run, tmp_path):
    rewards = np.ones((200, 2))
    environment = {"kind": "ArrayBandit", "features": np.ones((200, 2, 1))}
    environment["rewards"] = {"file": "rewards.npy"}
    for total in (20, 27):
        rewards[10] = total - 19
        np.save(tmp_path / "rewards.npy", rewards)
        assert (run(environment=environment)["reward"].sel(round=20) == total).all()


@pytest.mark.slow
def test_an_edited_policy_is_not_served_from_the_store(run, write_policy):
    def with_module(*edit):
        write_policy(*edit)
        return run(policies={"mine:Mine": {}, "LinUCB": {}}, traces=["arm"])

    with_module(0)
    assert with_module(0, "# Only a comment.").attrs["new_runs"] == 0
    edited = with_module(1)
    assert edited.attrs["new_runs"] == 15
    assert (edited["arm"].sel(policy="mine:Mine") == 1).all()


@pytest.mark.slow
def test_an_edit_that_python_has_not_imported_is_refused(run, write_policy, tmp_path, monkeypatch):
    settings = {"policies": {"mine:Mine": {}}, "traces": ["arm"]}
    write_policy(0)
    run(**settings)
    (module := tmp_path / "mine.py").write_text(module.read_text().replace("return 0", "return 1"))
    with pytest.raises(ol.SettingError, match=r"mine.py was edited.*reload"):
        run(**settings)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.reload(sys.modules["mine"])
    assert (run(**settings)["arm"] == 1).all()


def test_another_version_of_jax_starts_afresh(run, monkeypatch):
    run()
    monkeypatch.setitem(software(), "jax", "0.0")
    assert run().attrs["new_runs"] == 15


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: b"",
        lambda data: data[: (at := data.index(b"regret") + 200)] + b"\xff" * 8 + data[at + 8 :],
    ],
    ids=["cut short", "empty", "overwritten"],
)
def test_a_damaged_piece_is_redone(run, tmp_path, damage):
    whole = run(seeds=4)
    for path in (tmp_path / "out/result.nc", next(tmp_path.glob("out/pieces/*/*.npz"))):
        path.write_bytes(damage(path.read_bytes()))
    again = run(seeds=4)
    assert again.attrs["new_runs"] == 4
    xr.testing.assert_equal(ol.load(tmp_path / "out/result.nc"), whole)


@pytest.mark.slow
def test_any_flipped_bit_is_noticed(run, tmp_path):
    run(instances=1, seeds=4)
    (path,) = tmp_path.glob("out/pieces/*/*.npz")
    whole, store = path.read_bytes(), Store(tmp_path / "out")
    policies = np.load(io.BytesIO(whole))["policies"].tolist()
    assert list(store.read(path.parent.name, policies))
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        assert not list(store.read(path.parent.name, policies))


def test_another_study_s_result_is_kept_and_a_smaller_one_is_replaced(run, tmp_path):
    run(seeds=2)
    first = run(seeds=4)
    assert [x.name for x in tmp_path.glob("out/*.nc")] == ["result.nc"]
    shutil.rmtree(tmp_path / "out/pieces")
    second, third = run(root_seed=1), run(policies={"Uniform": {}})
    for name, result in [
        ("result.earlier-1", first),
        ("result.earlier-2", second),
        ("result", third),
    ]:
        xr.testing.assert_equal(ol.load(tmp_path / f"out/{name}.nc"), result)


@pytest.mark.slow
def test_a_trace_may_have_the_name_of_a_part_of_a_piece(run):
    names = ["raised", "device", "seeds", "names", "file", "a_final"]

    class Traced(ol.LinUCB):
        def traces(self):
            return dict.fromkeys([*names, "accepted", "family", "a/b"], lambda *_: 7)

    policies = {"mine": {"kind": Traced}}
    for _ in ("played", "read"):
        result = run(policies=policies, traces=names)
        assert (result[names].to_dataarray() == 7).all()
    assert (result.attrs["new_runs"], result.attrs["device"]) == (0, jax.devices()[0].device_kind)
    for name in ("accepted", "family", "a/b"):
        with pytest.raises(ol.SettingError, match=f"{name!r}.*rename it"):
            run(policies=policies, traces=[name])


def test_opening_a_piece_runs_no_code(run, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    run(seeds=4)
    np.savez(next(tmp_path.glob("out/pieces/*/*.npz")), policies=np.array([Trap()]))
    assert run(seeds=4).attrs["new_runs"] == 4
    assert not (tmp_path / "sprung").exists()


def test_only_long_abandoned_scratch_files_are_removed(run, tmp_path):
    run()
    old, recent = (tmp_path / f"out/.{name}.partial.nc" for name in ("old", "recent"))
    old.touch(), recent.touch()
    os.utime(old, (0, 0))
    run()
    assert (old.exists(), recent.exists()) == (False, True)
