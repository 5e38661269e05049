"""Published experiments, with the values that they should give. Nothing here is tuned to fit."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

import onlinrel_jax.policies as p
from onlinrel_jax.core import random
from onlinrel_jax.core.component import Component
from onlinrel_jax.core.composition import Composed
from onlinrel_jax.environments.distributions import VECTORS
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.environments.standard import EndOfOptimism, HardBestArm, SharedContext
from onlinrel_jax.papers.figure2 import figure2_policies
from onlinrel_jax.papers.games import cascade, longest_path, unit_ball
from onlinrel_jax.papers.greedy_first import GreedyFirst
from onlinrel_jax.papers.inference import adaptive_weights, z_test
from onlinrel_jax.papers.reproduction import Case, Entry, Reproduction, Value
from onlinrel_jax.papers.vanishing_ridge import VanishingRidge
from onlinrel_jax.policies.rules.indices import Optimism
from onlinrel_jax.policies.switching import RarelySwitching


def figure2() -> Reproduction:
    independent = Value(15.6, 0.1), Value(26.8, 0.2), Value(1693, 1)
    policies = zip(figure2_policies().items(), independent, strict=True)
    entries = {label: Entry(policy, Value(), value) for (label, policy), value in policies}
    return Reproduction(
        "The OnLinRel paper, Figure 2",
        [Case(LinearBandit(), 5000, 1024, entries)],
        "The paper prints no values. It claims the order LinRel < OnLinRel < SupLinRel.",
    )


def russo_van_roy() -> Reproduction:
    scale = math.sqrt(10)
    arms = LinearBandit(
        10, 100, features="cube", fixed_arms=True, theta="gaussian", theta_scale=scale, noise_sd=1
    )
    oful = p.OFUL(delta=1, ridge=0.025, theta_bound="oracle")
    entries = {
        "LinTS": Entry(p.LinTS(scale=1, ridge=0.1), Value(97.5), Value(96.7, 1.7)),
        "GP-UCB": Entry(p.GPUCB(delta=1, ridge=0.1), Value(198.7), Value(194.8, 2.3)),
        "OFUL": Entry(oful, Value(339.7), Value(335.7, 3.1)),
    }
    return Reproduction(
        "Russo and Van Roy (2014), Learning to Optimize via Posterior Sampling, section 8",
        [Case(arms, 1000, 5000, entries)],
        "OFUL is told each instance's own ‖θ‖.",
    )


def russac() -> Reproduction:
    shared: dict[str, Any] = {"delta": 0.01, "ridge": 0.1}
    thetas, changes = [(1, 0), (-1, 0), (0, 1), (0, -1)], [1000, 2000, 3000]
    arms = LinearBandit(
        features=_square_within_disc, theta=thetas, change_after=changes, noise_sd=1
    )
    entries = {
        "LinUCB": Entry(p.LinUCB(alpha=_russac_alpha, ridge=0.1), Value(4170), Value(4162, 24)),
        "Sliding window": Entry(p.SlidingWindowLinUCB(170, **shared), Value(740), Value(736, 4)),
        "Discounted": Entry(p.DiscountedLinUCB(0.994117, **shared), Value(970), Value(1019, 8)),
    }
    return Reproduction(
        "Russac, Vernade and Cappé (2019), Weighted Linear Bandits for Non-Stationary "
        "Environments, abrupt case",
        [Case(arms, 6000, 512, entries)],
        "The published values are read off a plot. The authors' code updates the discounted "
        "policy's W from V, which gives 959 ± 7; we follow their paper's rule.",
    )


def ids() -> Reproduction:
    arms = LinearBandit(5, 30, features="cube", fixed_arms=True, theta="gaussian", noise_sd=1)
    entries = {
        "IDS": Entry(p.IDS(), Value(31.63, 0.6), Value(30.1, 0.8)),
        "Thompson": Entry(p.LinTS(), Value(45.3, 0.6), Value(44.4, 0.4)),
        "Bayes-UCB": Entry(p.BayesUCB(), Value(35.0, 0.6), Value(34.9, 0.4)),
        "GP-UCB": Entry(p.GPUCB(delta=1), Value(58.0, 0.6), Value(58.2, 0.3)),
        "Tuned GP-UCB": Entry(p.LinUCB(alpha=_tuned_alpha), Value(31.5, 0.6), Value(32.7, 0.5)),
    }
    return Reproduction(
        "Russo and Van Roy (2014), Learning to Optimize via Information-Directed Sampling, "
        "section 9.4",
        [Case(arms, 250, 2000, entries)],
        "θ is drawn from N(0, I). The text says N(0, 10·I), which doubles the regret at round 10, "
        "while variance 1 fits all five curves. That is our inference, and not an erratum.",
    )


def bernoulli() -> Reproduction:
    arms = LinearBandit(features=np.eye(10), theta=_ten_chances, noise="bernoulli")
    entries = {
        "Thompson": Entry(p.BetaTS(), Value(28.50, 0.46), Value(28.13, 0.31)),
        "UCB1": Entry(p.UCB1(), Value(131.3, 0.61), Value(129.9, 0.43)),
        "Bayes-UCB": Entry(p.BetaUCB(), Value(23.09, 0.43), Value(22.26, 0.62)),
        "UCB-Tuned": Entry(p.UCBTuned(), Value(36.08, 0.33), Value(35.80, 0.24)),
        "Knowledge gradient": Entry(p.KnowledgeGradient(), Value(51.6, 2.2), Value(50.7, 1.5)),
    }
    return Reproduction(
        "Russo and Van Roy (2014), Learning to Optimize via Information-Directed Sampling, Table 1",
        [Case(arms, 1000, 4000, entries)],
        "There are ten arms, with means uniform between 0 and 1.",
    )


def exploration_free() -> Reproduction:
    arms = SharedContext(2, dim=3, context=_clipped_normal, theta="gaussian", noise_sd=0.5)
    greedy = Composed(VanishingRidge(), Optimism(0))
    entries = {
        "Greedy": Entry(greedy, Value(5.84, 0.10), Value(5.86, 0.17)),
        "Thompson": Entry(p.LinTS(scale=0.5, ridge=0.25), Value(9.14, 0.12), Value(9.16, 0.20)),
        "OLS bandit": Entry(p.OLSBandit(), Value(18.99, 0.29), Value(18.46, 0.36)),
        "Prior-free Thompson": Entry(
            p.LinTS(scale=_prior_free_scale), Value(39.83, 0.52), Value(39.88, 0.82)
        ),
        "Greedy-First": Entry(GreedyFirst(greedy, p.OLSBandit()), Value(5.90, 0.10), Value()),
    }
    return Reproduction(
        "Bastani, Bayati and Khosravi (2021), Mostly Exploration-Free Algorithms for Contextual "
        "Bandits, synthetic case",
        [Case(arms, 9820, 2000, entries, dtype="float64")],
        "The settings and values are from the authors' code and its stored figure.",
    )


def lingape() -> Reproduction:
    def case(dim: int, published: float, independent: Value) -> Case:
        policy = p.LinGapE(threshold="union", theta_bound=2)
        entries = {"LinGapE": Entry(policy, Value(published, 50_000), independent)}
        arms = HardBestArm(0.01, dim=dim)
        return Case(arms, 3_000_000, 64, entries, f"d={dim}", "stopping_time", "float64")

    return Reproduction(
        "Xu, Honda and Sugiyama (2018), A Fully Adaptive Algorithm for Pure Exploration in Linear "
        "Bandits, Figure 1",
        [case(2, 562_000, Value(604_000, 20_000)), case(5, 771_000, Value(784_000, 28_000))],
        "The threshold has δ/K², as in the authors' code, where their equation has δ.",
    )


def gamification() -> Reproduction:
    def entry(policy: Any, published: float, independent: Value) -> Entry:
        return Entry(policy, Value(published, independent.se * math.sqrt(10)), independent)

    def case(delta: float, gap: tuple[float, Value], turns: tuple[float, Value]) -> Case:
        entries = {
            "LinGapE": entry(p.LinGapE(delta, threshold="heuristic"), *gap),
            "Round-robin": entry(p.RoundRobin(delta, threshold="heuristic"), *turns),
        }
        arms = HardBestArm(math.pi / 6, theta_scale=1)
        return Case(arms, 5000, 4000, entries, f"delta={delta}", "stopping_time")

    return Reproduction(
        "Degenne, Ménard, Shang and Valko (2020), Gamification of Pure Exploration for Linear "
        "Bandits, Figure 1",
        [
            case(0.1, (178, Value(168, 4)), (319, Value(340, 8))),
            case(0.01, (276, Value(286, 5)), (523, Value(539, 10))),
        ],
        "Some details are from the authors' code. They give no errors, so those here are the "
        "independent program's, scaled from its 1,000 runs to their 100.",
    )


def rarely_switching() -> Reproduction:
    def case(dim: int, epsilon: float, horizon: int, *values: Value) -> Case:
        policy = RarelySwitching(p.LinUCB(alpha=_RenAlpha(dim)), growth=1.5)
        entries = {"Rarely switching OFUL": Entry(policy, *values)}
        return Case(EndOfOptimism(epsilon, dim=dim), horizon, 512, entries, f"d={dim}")

    return Reproduction(
        "Ren, Jin and Xu (2024), Optimal Batched Linear Bandits, their baseline",
        [
            case(2, 0.01, 10_000, Value(1094, 47), Value(1095, 9)),
            case(3, 0.2, 50_000, Value(5938, 109), Value(6812, 12)),
        ],
        "The settings are from the authors' code. Their value at d = 3 does not reproduce in the "
        "independent program either, for a cause that we do not know.",
    )


def logistic() -> Reproduction:
    dim, horizon = 5, 20_000
    arms = LinearBandit(
        features=_arms_with_bias,
        fixed_arms=True,
        theta=_theta_with_bias,
        noise="bernoulli",
        link="logistic",
    )
    alpha = 2 * math.sqrt(dim / 2 * math.log(1 + 2 * horizon / dim) + math.log(horizon))
    entries = {
        "GLM-TS": Entry(p.GLMTS(ridge=1e-4), Value(210), Value(215, 12)),
        "UCB-GLM": Entry(p.UCBGLM(alpha, ridge=1e-4), Value(295), Value(264, 30)),
    }
    return Reproduction(
        "Vaswani, Mehrabian, Durand and Kveton (2020), Old Dog Learns New Tricks, logistic case",
        [Case(arms, horizon, 1024, entries)],
        "The settings are from the authors' code, and the values are read off its saved plot. "
        "That gives no errors, and they may be large: a run's regret has an sd of 80 or 160.",
    )


def _square_within_disc(key: PRNGKeyArray) -> Array:
    vectors = 2 * random.uniform(key, (50, 2)) - 1
    return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1)


def _russac_alpha(t: Array) -> Array:
    ridge, delta, dim = 0.1, 0.01, 2
    return ridge**0.5 + jnp.sqrt(2 * math.log(1 / delta) + dim * jnp.log1p(t / (ridge * dim)))


def _tuned_alpha(t: Array) -> Array:
    return jnp.sqrt(0.9 * jnp.log(t))


def _prior_free_scale(t: Array) -> Array:
    arms, dim, noise_sd = 2, 3, 0.5
    return 0.2 * noise_sd * jnp.sqrt(9 * arms * dim * jnp.log(t / 0.99))


def _ten_chances(key: PRNGKeyArray) -> Array:
    return random.uniform(key, (10,))


def _clipped_normal(key: PRNGKeyArray) -> Array:
    return jnp.clip(math.sqrt(0.5) * random.normal(key, (3,)), -1, 1)


class _RenAlpha(Component):
    dim: int

    def __call__(self, t: Array) -> Array:
        log_pulls = jnp.log(jnp.maximum(t - 1, 1))
        alpha = jnp.maximum(jnp.sqrt(128 * self.dim * log_pulls), 8 / 3 * log_pulls)
        return jnp.where(t == 1, 1, alpha)


def _arms_with_bias(key: PRNGKeyArray) -> Array:
    arms = VECTORS["sphere"](key, (100, 4)).at[:5].set(jnp.eye(5, 4))
    return jnp.hstack([arms, jnp.ones((100, 1))])


def _theta_with_bias(key: PRNGKeyArray) -> Array:
    return 0.5 * jnp.append(VECTORS["sphere"](key, (4,)), 1)


REPRODUCTIONS = {
    each.__name__.replace("_", "-"): each
    for each in (
        figure2,
        russo_van_roy,
        russac,
        ids,
        bernoulli,
        exploration_free,
        lingape,
        gamification,
        rarely_switching,
        logistic,
        cascade,
        longest_path,
        unit_ball,
        z_test,
        adaptive_weights,
    )
}
