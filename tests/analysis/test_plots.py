import matplotlib.pyplot as plt
import numpy as np

import onlinrel_jax as ol
from tests.helpers import result_of

CURVES = np.random.default_rng(0).random((3, 5, 2, 10)).cumsum(-1)


def test_a_plot_shows_the_band_and_names_it():
    _, given = plt.subplots()
    result = result_of(CURVES)
    assert ol.plot_regret(result, given, level=0.9) is given
    title = given.get_title("left")
    assert title == "90% pointwise Student band for the mean; 10 runs (5 instances × 2 seeds)"
    bands = ol.band(result, 0.9)
    np.testing.assert_allclose([line.get_ydata() for line in given.lines], bands["mean"])
    shaded = given.collections[1].get_paths()[0].vertices[:, 1]
    assert shaded.max() == bands["high"][1].max()
    assert len({line.get_linestyle() for line in given.lines}) == 3


def test_labels_stay_text():
    labels = ["_hidden", r"$\nonsense{$", "a & b_c"]
    ax = ol.plot_regret(result_of(CURVES, labels))
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == labels
