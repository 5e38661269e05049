import re
from functools import partial

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.backend import lookups
from onlinrel_jax.core.precision import precision
from tests.helpers import loop_of

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(999, 3, 2)), RANDOM.integers(3, size=999)


@pytest.mark.parametrize(
    "environment",
    [
        ol.ClassificationBandit(X[:, 0], Y),
        ol.LoggedBandit(Y, X[:, 0, 0], features=X, uniform=True),
        ol.ArrayBandit(X, X[..., 0]),
    ],
    ids=["table", "log", "arrays"],
)
def test_large_data_is_not_transposed_and_gives_the_same_rounds(environment, monkeypatch):
    def played():
        with precision("float32"):
            advance, given = loop_of(ol.LinUCB(), environment, rounds=20)
            lowered = jax.jit(advance).lower(*given)
            transposed = re.search(r"transpose.*tensor<999x", lowered.as_text())
            return bool(transposed), lowered.compile()(*given)[1]

    was_transposed, expected = played()
    monkeypatch.setattr(lookups, "_FEWEST_NUMBERS", 1000)
    is_transposed, readings = played()
    assert (was_transposed, is_transposed) == (True, False)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), readings, expected)
