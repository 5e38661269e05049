import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import onlinrel_jax as ol
from onlinrel_jax.core.precision import precision
from tests.helpers import assert_within_errors, simulate


def sample(environment, count=20_000, dtype="float32"):
    """An instance, and that many rounds of it."""
    with precision(dtype):
        instance = environment.init(jax.random.key(1))
        draw = jax.jit(jax.vmap(lambda key: environment.draw(instance, 1, key)))
        return jax.tree.map(np.asarray, (instance, draw(ol.random.split(jax.random.key(2), count))))


@pytest.mark.parametrize(
    ("name", "component"),
    [
        ("sphere", stats.uniform(-1, 2)),  # Archimedes: in three dimensions, a height is uniform.
        ("positive", stats.uniform(0, 1)),
        ("gaussian", stats.norm()),
        ("cube", stats.uniform(-(3**-0.5), 2 * 3**-0.5)),
    ],
)
def test_features_follow_their_law(name, component):
    instance, rounds = sample(ol.LinearBandit(3, 4, features=name, theta_scale=2))
    levels = np.array([0.05, 0.3, 0.5, 0.9])
    assert_within_errors(rounds.features[..., None] < component.ppf(levels), levels)
    assert np.linalg.norm(instance.thetas[0]) == pytest.approx(2)
    np.testing.assert_allclose(rounds.means, rounds.features @ instance.thetas[0], atol=1e-5)


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ("gaussian", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 2 * 3**0.5)),
        ("student", stats.t(5, scale=0.6**0.5)),
    ],
)
def test_noise_has_its_law_and_its_sd(noise, law):
    assert law.std() == pytest.approx(1)
    _, rounds = sample(ol.LinearBandit(3, 4, noise=noise, noise_sd=0.5, noise_df=5))
    noises, levels = rounds.rewards - rounds.means, np.array([0.01, 0.2, 0.5, 0.9])
    assert_within_errors(noises[..., None] < 0.5 * law.ppf(levels), levels)
    assert_within_errors(noises * rounds.means, 0)


@pytest.mark.slow
def test_fixed_arms_belong_to_the_instance():
    environment = ol.LinearBandit(3, 1, fixed_arms=True, noise_sd=0)
    rewards = simulate(ol.Uniform(), environment, 2, instances=3, seeds=2)["reward"].values[0]
    np.testing.assert_allclose(rewards, rewards[:, :1, :1] * np.ones((2, 1)) * [1, 2], rtol=1e-6)
    assert len(np.unique(rewards[:, 0, 0])) == 3


def test_given_arrays_settle_the_sizes():
    environment = ol.LinearBandit(features=[[1, 0], [0, 1], [1, 1]], theta=[1, -2], theta_scale=3)
    assert (environment.arms, environment.dim) == (3, 2)
    assert sample(environment, 1)[1].means.tolist() == [[3, -6, -3]]


@pytest.mark.slow
def test_a_function_draws_the_same_features_in_either_dtype():
    environment = ol.LinearBandit(features=lambda key: jax.random.normal(key, (4, 2)))
    single, double = (sample(environment, 5, dtype)[1] for dtype in ("float32", "float64"))
    assert double.features.dtype == np.float64
    np.testing.assert_array_equal(single.features, double.features)
    assert len(np.unique(single.features)) == 5 * 4 * 2
    # The first reward is then a feature itself, with nothing rounded.
    bare = ol.LinearBandit(features=environment.features, theta=[1, 0], noise_sd=0)
    results = (simulate(ol.Uniform(), bare, 1, seeds=8, dtype=dtype) for dtype in ("f4", "f8"))
    np.testing.assert_array_equal(*(result["reward"] for result in results))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arms": 0}, "arms"),
        ({"dim": 2.5}, "dim"),
        ({"features": "shpere"}, "did you mean 'sphere'"),
        ({"features": np.ones((3, 2)), "arms": 4}, r"features must have shape \[arms=4, dim\]"),
        ({"features": [[1, 2], [3]]}, "features"),
        ({"features": [[1, np.nan]]}, r"features\[0, 1\] is nan"),
        ({"features": lambda key: jnp.ones(3)}, "function features must return"),
        ({"theta": [1, 2], "dim": 3}, r"theta must have shape \[dim=3\]"),
        ({"noise": "cauchy"}, "noise"),
        ({"noise_sd": -1}, "noise_sd"),
        ({"noise_df": 2}, "noise_df"),
        ({"fixed_arms": "false"}, "fixed_arms"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ol.SettingError, match=message):
        ol.LinearBandit(**settings)


def test_the_scales_of_a_subclass_follow_what_it_overrides():
    class Loud(ol.LinearBandit):
        def draw(self, instance, round, key):
            drawn = super().draw(instance, round, key)
            return ol.Round(
                drawn.features, drawn.means, drawn.means + 5 * ol.random.normal(key, (10,))
            )

        def true_theta(self, instance, round):
            return 20 * super().true_theta(instance, round)

    instance = Loud().init(jax.random.key(0))
    assert 5 <= Loud().noise_scale(instance) <= 5 * (1 + 4 / 1024**0.5)
    assert float(Loud().theta_norm(instance)) == pytest.approx(20)
