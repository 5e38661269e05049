import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from onlinrel_jax.core import random
from onlinrel_jax.engine import keys
from tests.helpers import assert_within_errors

KEY = jax.random.key(7)


def test_threefry_is_jaxs_own():
    high, low = np.random.default_rng(0).integers(2**32, size=(2, 50), dtype=np.uint32)
    expected = threefry_2x32(jax.random.key_data(KEY), np.concatenate([high, low]))[:50]
    np.testing.assert_array_equal(random.threefry(KEY, high, low), expected)


def test_normal_is_box_and_mullers_transform_of_the_bits():
    length, phase = np.asarray(random.bits(KEY, (2, 50_000)), float) / 2**32
    radius, angle = np.sqrt(-2 * np.log(length)), 2 * np.pi * phase
    expected = np.concatenate([radius * np.sin(angle), radius * np.cos(angle)])
    np.testing.assert_allclose(random.normal(KEY, (100_000,)), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (random.normal, stats.norm()),
        (random.uniform, stats.uniform()),
        (lambda key, shape: random.student(key, 3.5, shape), stats.t(3.5)),
    ],
)
def test_draws_follow_their_law_and_are_independent(draw, law):
    samples = np.asarray(jax.vmap(lambda key: draw(key, (5,)))(random.split(KEY, 200_000)), float)
    levels = np.array([1e-3, 0.02, 0.2, 0.5, 0.7, 0.95, 0.999])
    assert_within_errors(samples.reshape(-1, 1) < law.ppf(levels), levels)
    first, second = np.triu_indices(5, 1)
    for centred in (law.cdf(samples) - 0.5, np.abs(law.cdf(samples) - 0.5) - 0.25):
        assert_within_errors(centred[:, first] * centred[:, second], 0)
        assert_within_errors(centred[1:] * centred[:-1], 0)


def test_extreme_bits_give_finite_draws_that_are_not_zero():
    words = jnp.array([0, 1, 2**30, 2**31, 3 * 2**30, 2**32 - 1], jnp.uint32)
    values = np.array([random._exponential(words), random._sine(words)])
    assert np.isfinite(values).all()
    assert values.all()


def test_no_two_streams_share_a_key():
    def streams(root, instance, seed):
        instance_key, run_key = keys.run_keys(root, instance, seed)
        leaves = jax.vmap(lambda round: keys.round_keys(run_key, round))(jnp.arange(4)).ravel()
        below = [jax.vmap(split)(leaves).ravel() for split in (random.split, jax.random.split)]
        return instance_key, jnp.concatenate([run_key[None], leaves, *below])

    found = []
    for root_seed in (0, 1, 2**32):
        for instance in range(3):
            runs = [streams(keys.root_words(root_seed), instance, seed) for seed in range(3)]
            assert runs[0][0] == runs[1][0]
            found += [runs[0][0][None], random.split(runs[0][0]), *(run[1] for run in runs)]
    words = np.asarray(jax.random.key_data(jnp.concatenate(found)))
    assert len(np.unique(words, axis=0)) == len(words)
