"""What every policy must do, the built-in ones and a user's alike."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import onlinrel_jax as ol
from onlinrel_jax.policies.catalog import PARTS
from tests.helpers import FEATURELESS, assert_within_errors, every_policy, simulate


class GradientGreedy(ol.IndexPolicy):
    rate: float = 0.1

    def init(self, problem, key):
        return jnp.zeros(problem.dim)

    def scores(self, theta, offer, key):
        return offer.features @ theta

    def update(self, theta, feedback):
        return theta + self.rate * (feedback.reward - feedback.features @ theta) * feedback.features


CHANGING_CLICKS = ol.LinearBandit(noise="bernoulli", link="logistic")
BUILT_IN = every_policy(CHANGING_CLICKS)  # Those that need fixed arms are in test_choices.py.
WITH_HISTORY = "LinPHE", "UCBGLM", "GLMTS", "NeuralLinear"
POLICIES = BUILT_IN | {
    "residual": ol.OnLinRel(residual=True),
    "SupLinRel": ol.SupLinRel(width_scale=0.05),
    "SupLinRel by ucb": ol.SupLinRel(width_scale=0.05, explore="ucb"),
    "SupLinUCB": ol.SupLinUCB(width_scale=0.05),
    "Logistic": ol.Logistic(gamma_scale=100),
    "user's": GradientGreedy(),
    "Composed": ol.Composed(ol.OnLinRel(), ol.Epsilon(0.1)),
    "Staged": ol.Staged(ol.LinUCB(0.1)),
    "ForcedSampling": ol.ForcedSampling(ol.Ridge()),
    "RarelySwitching": ol.RarelySwitching(GradientGreedy()),
    "PerArm": ol.PerArm(ol.LinUCB(0.1)),
    "RegretBalancing": ol.RegretBalancing([ol.LinUCB(0.1), ol.LinTS(0.1)]),
    "Floor": ol.Floor(ol.LinUCB(0.1), 0.01),
    "TopTwo": ol.TopTwo(ol.LinTS(0.1), 0.9, samples=3),
    "Opening": ol.Opening(ol.LinUCB(0.1), 5),
    "WarmStart": ol.WarmStart(ol.LinTS(0.1), features=[(1, 0, 0.5)], rewards=[0.8]),
}
each_policy = pytest.mark.parametrize("label", POLICIES)
HORIZON, ARMS, DIM = 120, 7, 3

pytestmark = pytest.mark.xdist_group("contract")


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    features = 0.6 * generator.normal(size=(HORIZON, ARMS, DIM))
    features[..., -1] = 0.5  # An intercept, so that rewards can lie between 0 and 1.
    means = np.clip(features @ [0.3, -0.2, 1], 0, 1)
    available = generator.random((HORIZON, ARMS)) < 0.6
    available[np.arange(HORIZON), generator.integers(ARMS, size=HORIZON)] = True
    features[0], available[0] = features[0, 0], [1, 0, 1, 1, 0, 0, 1]  # Four tied arms.
    rewards = np.clip(means + 0.05 * generator.normal(size=means.shape), 0, 1)
    return ol.ArrayBandit(features, rewards, means, available)


@pytest.fixture(scope="module")
def result(data):
    settings = {"seeds": 4000, "record": HORIZON, "traces": ["arm"], "dtype": "float64"}
    return simulate(POLICIES, data, HORIZON, **settings).isel(instance=0)


@each_policy
@pytest.mark.slow
def test_plays_only_available_arms(label, data, result):
    assert data.available[np.arange(HORIZON), result["arm"].sel(policy=label)].all()


def test_every_wrapper_is_held_to_it():
    wrappers = {name for name, kind in PARTS.items() if issubclass(kind, ol.Policy)}
    assert wrappers - set(POLICIES) == {"UntilCertain"}  # It needs fixed arms: see properties/.


@each_policy
@pytest.mark.slow
def test_ties_break_at_random(label, result):
    first = result["arm"].sel(policy=label, round=1).values
    assert_within_errors(first[:, None] == [0, 2, 3, 6], 1 / 4)


@pytest.mark.parametrize(
    "label", [label for label in POLICIES if label not in ("Uniform", *FEATURELESS)]
)
@pytest.mark.slow
def test_learns(label, result):
    final = result["regret"].sel(round=HORIZON).mean("seed")
    assert final.sel(policy=label) < 0.7 * final.sel(policy="Uniform")


@pytest.mark.parametrize("label", POLICIES)
@pytest.mark.slow
def test_agent_chooses_as_the_engine_does(label, data, result):
    agent = ol.Agent(POLICIES[label], DIM, ARMS, HORIZON, seed=3, dtype="float64")
    for round, arm in enumerate(result["arm"].sel(policy=label, seed=3).values):
        assert agent.select(data.features[round], data.available[round]) == arm
        agent.update(data.rewards[round, arm])


@pytest.mark.parametrize("label", [label for label in POLICIES if label not in WITH_HISTORY])
def test_keeps_no_history(label):
    def size(horizon):
        problem = ol.Problem(DIM, ARMS, horizon)
        state = jax.eval_shape(POLICIES[label].init, problem, jax.random.key(0))
        return sum(x.size for x in jax.tree.leaves(state))

    stages = 2 if label.startswith(("Sup", "Staged")) else 1  # There are ⌈ln T⌉ of them.
    assert size(10**8) <= stages * size(10**4)


@pytest.mark.slow
def test_every_policy_learns_with_all_options_of_the_environment_at_once():
    environment = ol.LinearBandit(
        2,
        4,
        theta=[(3, 0), (2, 2)],
        change_after=[200],
        drift=True,
        noise="bernoulli",
        link="logistic",
        misspecification=0.2,
        availability=0.7,
        delay=3,
        batch=2,
    )
    kinds = {name: POLICIES[name] for name in BUILT_IN if name not in FEATURELESS}
    result = simulate(kinds, environment, 300, instances=32)
    assert (result["regret"].diff("round") >= -1e-5).all()
    assert (ol.compare(result, baseline="Uniform")["high"] < 0).all()


@pytest.mark.slow
def test_uniform_is_uniform_over_the_available_arms(data, result):
    played = result["arm"].sel(policy="Uniform", round=50).values[:, None] == np.arange(ARMS)
    assert_within_errors(played, data.available[49] / data.available[49].sum())


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: ol.OnLinRel(delta=1.5), "delta"),
        (lambda: ol.OnLinRel(delta="0.1"), "delta"),
        (lambda: ol.OnLinRel(residual="no"), "residual"),
        (lambda: ol.LinRel(delta=0), "delta"),
        (lambda: ol.LinRel(width_scale=-1), "width_scale"),
        (lambda: ol.SupLinRel(explore="widst"), "explore.*did you mean 'widest'"),
        (lambda: ol.LinUCB(alpha=[1, 2]), "alpha"),
        (lambda: ol.LinUCB(alpha=np.inf), "alpha"),
        (lambda: ol.LinUCB(ridge=0), "ridge"),
        (lambda: ol.LinUCB(ridge=True), "ridge"),
        (lambda: ol.OFUL(delta=1.1), "delta"),
        (lambda: ol.OFUL(theta_bound="oracel"), "theta_bound.*did you mean 'oracle'"),
        (lambda: ol.GPUCB(ridge=0), "ridge"),
        (lambda: ol.EpsilonGreedy(1.5), "epsilon"),
        (lambda: ol.SquareCB(-1), "gamma_scale"),
        (lambda: ol.LinTS(-1), "scale"),
        (lambda: ol.LangevinTS(steps=0), "steps"),
        (lambda: ol.LangevinTS(learning_rate=2), "learning_rate"),
        (lambda: ol.Logistic(optimizer="adma"), "did you mean 'adam'"),
        (lambda: ol.Logistic(optimizer=optax.adam(0.1)), "already built"),
        (lambda: ol.DiscountedLinUCB(1), "discount"),
        (lambda: ol.SlidingWindowLinUCB(2.5), "window"),
        (lambda: ol.IDS(noise_scale=-1), "noise_scale"),
        (lambda: ol.RandUCB(points=1), "points"),
        (lambda: ol.KernelUCB(kernel="rfb"), "did you mean 'rbf'"),
        (lambda: ol.KernelUCB(budget=10**5), "budget"),
        (lambda: ol.RarelySwitchingOFUL(growth=1), "growth"),
        (lambda: ol.RarelySwitching(ol.SquareCB()), "highest score"),
        (lambda: ol.LinGapE(threshold="unoin"), "did you mean 'union'"),
        (lambda: GradientGreedy(np.nan), "rate"),
    ],
)
def test_a_bad_setting_is_named(build, name):
    with pytest.raises(ol.SettingError, match=name):
        build()
