"""A subclass that changes nothing is traced to the very program of its base."""

import inspect

import jax
import numpy as np
import pytest

import onlinrel_jax as ol
from onlinrel_jax.core.component import Component, changed
from onlinrel_jax.study.catalog import GAMES
from onlinrel_jax.vetting.fingerprint import code_of_program
from tests.games.test_everywhere import HORIZON, TABLES, built
from tests.helpers import every_policy

X = np.random.default_rng(0).normal(size=(40, 3, 2))
TABLE = ol.ClassificationBandit(X[:, 0], X[..., 0].argmax(1))
# Large enough for the shortcuts on fixed arms, and for each policy to draw its own reward.
MANY = ol.LinearBandit(8, 32, fixed_arms=True, noise="bernoulli", link="logistic")
LINEAR = ol.LinearBandit(8, 32, fixed_arms=True)
RULES = (
    ol.Optimism,
    ol.RandomOptimism,
    ol.Sampling,
    ol.InformationDirected,
    ol.Epsilon,
    ol.InverseGap,
)
LEARNERS = (
    ol.Ridge,
    ol.HybridRidge,
    ol.KernelRidge,
    ol.LogisticFit,
    ol.OnlineLaplace,
    ol.LogisticGradient,
)
POLICIES = every_policy() | {x.__name__: ol.Composed(ol.Ridge(), x()) for x in RULES}
POLICIES |= {x.__name__: ol.Composed(x(), ol.Optimism()) for x in LEARNERS}
POLICIES |= {
    x.__name__: x(ol.LinUCB())
    for x in (ol.Staged, ol.ForcedSampling, ol.RarelySwitching, ol.PerArm, ol.UntilCertain)
}
POLICIES |= {"Floor": ol.Floor(ol.LinTS(), 0.01), "TopTwo": ol.TopTwo(ol.LinTS())}
POLICIES["Opening"] = ol.Opening(ol.LinUCB(), 5)
POLICIES["WarmStart"] = ol.WarmStart(ol.LinUCB(), features=np.ones((1, 8)), rewards=[1])
POLICIES["RegretBalancing"] = ol.RegretBalancing([ol.LinUCB(), ol.UCB1()])
ENVIRONMENTS = [
    LINEAR,
    TABLE,
    ol.ArrayBandit(X, X[..., 0]),
    ol.LoggedBandit(X[..., 0].argmax(1), X[:, 0, 0], features=X[:, 1], uniform=True),
    ol.RatingsBandit([(u, i, 1 + u * i % 5) for u in range(9) for i in (1, 2, 4)], dim=2),
    ol.Corrupted(LINEAR),
    ol.Tiring(LINEAR),
    ol.SharedContext(),
    ol.EndOfOptimism(),
    ol.HardBestArm(),
    *(
        x(arms=32, dim=8, fixed_arms=True)
        for x in (ol.SparseBandit, ol.Heteroscedastic, ol.CosineBandit)
    ),
]

pytestmark = pytest.mark.slow


def subclassed(part):
    """With each of its classes replaced by an empty subclass of the same name."""
    if isinstance(part, tuple):
        return tuple(map(subclassed, part))
    if not isinstance(part, Component):
        return part
    copy = changed(part, **{name: subclassed(x) for name, x in vars(part).items()})
    object.__setattr__(copy, "__class__", type(type(part).__name__, (type(part),), {}))
    return copy


def program(policy, environment):
    game = ol.Game(policy, environment, 70 if isinstance(environment, ol.LinearBandit) else HORIZON)
    return code_of_program(jax.jit(lambda: game.step(game.init())).trace())


def test_every_public_class_is_tried():
    kinds = [getattr(ol, name) for name in ol.__all__]
    parts = {x for x in kinds if inspect.isclass(x) and issubclass(x, Component)}
    concrete = {x.__name__ for x in parts if not inspect.isabstract(x)} - {"Wrapper"}
    concrete -= {*GAMES, "Violations"}
    assert concrete == {*POLICIES, "Composed", *(type(x).__name__ for x in ENVIRONMENTS)}


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy(name):
    policy = POLICIES[name]
    fits = [x for x in (MANY, LINEAR) if not policy.problem_needs() & x.unmet_needs()][:1]
    on_a_table = name != "WarmStart" and not policy.problem_needs() & TABLE.unmet_needs()
    for environment in fits + [TABLE] * on_a_table:
        assert program(subclassed(policy), environment) == program(policy, environment)
    assert fits


@pytest.mark.parametrize("environment", ENVIRONMENTS, ids=lambda x: type(x).__name__)
def test_an_environment(environment):
    own = subclassed(environment)
    assert own.unmet_needs() == environment.unmet_needs()
    assert program(ol.OFUL(), own) == program(ol.OFUL(), environment)


@pytest.mark.parametrize("name", TABLES)
def test_a_game(name):
    assert program(*map(subclassed, built(name))) == program(*built(name))
