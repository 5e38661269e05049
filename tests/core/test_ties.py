import jax
import numpy as np

from onlinrel_jax.core.ties import by_lot, draw_lots


def test_a_few_among_many_arms_draw_the_lots_that_all_would():
    rng, arms = np.random.default_rng(0), 300
    chosen = jax.jit(by_lot)
    for number, count in enumerate([0, 1, 2, 3, 4, 50] * 20):
        tied, key = rng.permutation(arms) < count, jax.random.key(number)
        assert chosen(tied, key) == np.where(tied, draw_lots(key, arms), -1).argmax()
