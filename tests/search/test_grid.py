import numpy as np
import pytest

import onlinrel_jax as ol


def test_every_combination_is_labelled_with_its_own_settings():
    policies = ol.grid(ol.SupLinRel, delta=np.array([0.1, 0.5]), explore=["ucb", "widest"])
    assert len(policies) == 4
    assert policies["SupLinRel(delta=0.5, explore=ucb)"] == ol.SupLinRel(0.5, explore="ucb")


def test_close_values_keep_separate_labels():
    assert list(ol.grid(ol.LinUCB, alpha=[1, 1.0000001]))[1] == "LinUCB(alpha=1.0000001)"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alhpa": [1]}, "did you mean 'alpha'"),
        ({"alpha": []}, "no values"),
        ({"alpha": [1, 1.0]}, "repeats"),
        ({"ridge": [1, -1]}, "ridge"),
    ],
)
def test_a_bad_grid_is_named(settings, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.grid(ol.LinUCB, **settings)
