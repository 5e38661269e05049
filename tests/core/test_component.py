import numpy as np
import optax
import pytest

import onlinrel_jax as ol
from onlinrel_jax.core.component import describe
from onlinrel_jax.policies.catalog import POLICIES as BUILT_IN
from tests.helpers import Gap


@pytest.mark.parametrize(
    "component",
    [
        *(kind() for kind in BUILT_IN.values()),
        ol.PerArm(ol.OnLinRel(residual=True)),
        ol.LinearBandit(theta=[[1, 2], [3, 4]], change_after=[9], delay=3, batch=2),
    ],
    ids=lambda component: type(component).__name__,
)
def test_it_prints_as_the_call_that_makes_it(component):
    assert describe(eval(repr(component), vars(ol))) == describe(component)


def test_what_is_off_large_or_a_function_is_brief():
    assert repr(Gap()) == "Gap(gap=0.1)"
    assert "optimizer=lion," in repr(ol.Logistic(optimizer=optax.lion))
    arrays = ol.ArrayBandit(np.ones((30, 2, 3)), np.ones((30, 2)))
    assert repr(arrays) == "ArrayBandit(features=<array [30, 2, 3]>, rewards=<array [30, 2]>)"
