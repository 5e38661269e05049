import re

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.core.precision import precision
from tests.helpers import loop_of


def lowered(policies, environment, platform, block=0):
    with precision("float32"):
        advance, arguments = loop_of(policies, environment, block=block)
        traced = jax.jit(advance).trace(*arguments)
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
    for policy in (ol.OnLinRel(), ol.LinRel(), ol.LinUCB()):
        short, long = (
            jax.eval_shape(ol.Game(policy, ol.LinearBandit(), x).init) for x in (10, 10**9)
        )
        assert short == long
