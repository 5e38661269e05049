import re
from functools import partial

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.backend.program import advance_tile, shapes_of_tile
from onlinrel_jax.engine.packing import precision
from tests.helpers import setup_of


def lowered(policies, environment, platform, block=0):
    with precision("float32"):
        setup = setup_of(policies, environment)
        runs = shapes_of_tile(setup, 100, 4)
        advance = jax.jit(partial(advance_tile, block=block))
        traced = advance.trace(setup, runs, np.int32(0), np.ones(3, np.int32))
        return traced.lower(lowering_platforms=(platform,)).as_text()


def test_matrix_products_on_a_gpu_are_full_float32():
    module = lowered(ol.figure2_policies(), ol.LinearBandit(80, 80), "cuda", block=8)
    products = re.findall(r"stablehlo\.dot_general.*", module)
    assert products
    assert all("[HIGHEST, HIGHEST]" in product for product in products)


def test_data_is_an_argument_and_not_a_constant():
    def program_size(rows):
        features = np.random.default_rng(0).normal(size=(rows, 2, 2))
        return len(lowered([ol.LinUCB()], ol.ArrayBandit(features, features[..., 0]), "cpu"))

    assert program_size(10**6) == pytest.approx(program_size(1000), rel=0.05)


def test_a_tile_does_not_grow_with_the_horizon():
    policies = [ol.OnLinRel(), ol.LinRel(), ol.LinUCB()]
    setup = setup_of(policies, ol.LinearBandit())
    assert shapes_of_tile(setup, 10, 4) == shapes_of_tile(setup, 10**9, 4)
