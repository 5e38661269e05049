import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import assert_within_errors, drawn_rounds, simulate


def test_the_fixed_instances_are_their_papers():
    end = drawn_rounds(ol.EndOfOptimism(0.2, dim=3), 0, 0, 1)
    np.testing.assert_allclose(end.features[0], [*np.eye(3), [0.8, 0.4, 0], [0.8, 0, 0.4]])
    np.testing.assert_allclose(end.means[0], [1, 0, 0, 0.8, 0.8])
    hard = drawn_rounds(ol.HardBestArm(0.3, dim=3), 0, 0, 1)
    np.testing.assert_allclose(hard.features[0], [*np.eye(3), [np.cos(0.3), np.sin(0.3), 0]])
    np.testing.assert_allclose(hard.means[0], [2, 0, 0, 2 * np.cos(0.3)])


def test_a_sparse_theta_has_norm_one_on_a_support_of_its_own():
    sparse = ol.SparseBandit(3, dim=20)
    thetas = np.array([ol.inspect_instance(sparse, instance=x)["theta"] for x in range(4)])
    assert (thetas != 0).sum(-1).ravel().tolist() == [3] * 4
    np.testing.assert_allclose(np.linalg.norm(thetas, axis=-1), 1, rtol=1e-6)
    assert len(np.unique(thetas != 0, axis=0)) == 4


def test_each_arm_has_its_own_theta_for_a_shared_context():
    theta = [[1, 0], [0, 2], [-1, 1]]
    drawn = drawn_rounds(ol.SharedContext(3, dim=2, theta=theta), 0, 0, 5)
    assert (drawn.features == drawn.features[:, :1]).all()
    np.testing.assert_allclose(drawn.means, drawn.features[:, 0] @ np.transpose(theta))


def test_the_noise_has_the_variances_that_are_shown():
    drawn = drawn_rounds(ol.Heteroscedastic(20, noise_sd=2, fixed_arms=True), 0, 0, 4000)
    assert_within_errors((drawn.rewards - drawn.means) ** 2, drawn.variances[0])
    assert 0.1**2 <= drawn.variances.min() < drawn.variances.max() / 10 <= 0.4


@pytest.mark.slow
def test_the_cosine_is_of_the_linear_mean():
    cosine = ol.CosineBandit(2)
    drawn, theta = drawn_rounds(cosine, 0, 0, 5), ol.inspect_instance(cosine)["theta"].values
    np.testing.assert_allclose(drawn.means, np.cos(2 * drawn.features @ theta.ravel()), atol=1e-6)


@pytest.mark.slow
def test_a_reward_that_is_drawn_alone_is_that_of_the_round():
    many = ol.Heteroscedastic(dim=2, arms=20)
    result = simulate(ol.Uniform(), many, 9, record=9, traces="arm", dtype="float64").squeeze()
    rewards = drawn_rounds(many, 0, 0, 9).rewards[np.arange(9), result["arm"]]
    np.testing.assert_allclose(result["reward"], rewards.cumsum(), atol=1e-6)


@pytest.mark.slow
def test_a_study_sweeps_an_instances_own_parameter(tmp_path):
    settings = {"horizon": 50, "seeds": 4, "policies": {"LinUCB": {}}}
    settings["environment"] = {"kind": "EndOfOptimism"}
    settings["sweep"] = {"environment.epsilon": [0.01, 0.2]}
    result = ol.Study(settings).run(tmp_path, progress=False)
    assert result["epsilon"].values.tolist() == [0.01, 0.2]
    assert ol.plot_sweep(result, "epsilon").axes[0].get_xlabel() == "epsilon"


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: ol.EndOfOptimism(0), "epsilon"),
        (lambda: ol.HardBestArm(dim=1), "dim"),
        (lambda: ol.SparseBandit(6, dim=5), "nonzero"),
        (lambda: ol.Heteroscedastic(0.5), "ratio"),
        (lambda: ol.SharedContext(theta=np.eye(3)), "theta"),
        (lambda: ol.CosineBandit(noise_sd=-1), "noise_sd"),
    ],
)
def test_a_bad_setting_is_named(build, name):
    with pytest.raises(ol.SettingError, match=name):
        build()
