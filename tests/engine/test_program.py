from functools import partial

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.engine.packing import in_groups, pack, precision
from onlinrel_jax.engine.plan import shapes_of_tile
from onlinrel_jax.engine.program import advance_tile
from onlinrel_jax.engine.step import Setup


def setup_of(policies, environment):
    groups, _ = in_groups([pack(policy, "float32") for policy in policies])
    return Setup(groups, pack(environment, "float32"))


def exported(policies, environment, platform, horizon=100):
    with precision("float32"):
        setup = setup_of(policies, environment)
        runs = shapes_of_tile(setup, horizon, 4, "cpu")
        export = jax.export.export(
            jax.jit(partial(advance_tile, runs_last=True)), platforms=[platform]
        )
        return export(setup, runs, np.int32(0), np.ones(3, np.int32)).mlir_module()


def test_the_engine_lowers_for_cuda():
    module = exported(list(ol.figure2_policies().values()), ol.LinearBandit(), "cuda")
    assert "solver_syev" in module
    assert "lapack" not in module


def test_data_is_an_argument_and_not_a_constant():
    def program_size(rows):
        features = np.random.default_rng(0).normal(size=(rows, 2, 2))
        return len(exported([ol.LinUCB()], ol.ArrayBandit(features, features[..., 0]), "cpu"))

    assert program_size(10**6) == pytest.approx(program_size(1000), rel=0.05)


def test_a_tile_does_not_grow_with_the_horizon():
    policies = [ol.OnLinRel(), ol.LinRel(), ol.LinUCB()]
    setup = setup_of(policies, ol.LinearBandit())
    assert shapes_of_tile(setup, 10, 4, "cpu") == shapes_of_tile(setup, 10**9, 4, "cpu")
