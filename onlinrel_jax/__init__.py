"""Fast Monte-Carlo simulation of linear bandits. Everything public is named here."""

from onlinrel_jax.agent.agent import Agent
from onlinrel_jax.analysis.files import load, save
from onlinrel_jax.analysis.plots.curves import plot_regret
from onlinrel_jax.analysis.plots.sweeps import plot_differences, plot_heatmap, plot_sweep
from onlinrel_jax.analysis.report import report
from onlinrel_jax.analysis.statistics.bands import band
from onlinrel_jax.analysis.statistics.tables import compare, summarize
from onlinrel_jax.core import random
from onlinrel_jax.core.batching import any_run
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import OnLinRelError, PolicyWarning, SettingError, SimulationError
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    IndexPolicy,
    Offer,
    OptimisticPolicy,
    Policy,
    Problem,
    best_arm,
)
from onlinrel_jax.core.version import __version__
from onlinrel_jax.environments.array import ArrayBandit
from onlinrel_jax.environments.classification import ClassificationBandit
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.offline.export import export_log
from onlinrel_jax.papers.bound import plot_bound, regret_bound
from onlinrel_jax.papers.coefficients import coefficients, plot_coefficients
from onlinrel_jax.papers.condition import estimate_c
from onlinrel_jax.papers.figure2 import figure2_policies, plot_figure2
from onlinrel_jax.policies.forgetting import DiscountedLinUCB, SlidingWindowLinUCB
from onlinrel_jax.policies.greedy import EpsilonGreedy, Greedy, SquareCB
from onlinrel_jax.policies.linrel import LinRel
from onlinrel_jax.policies.linucb import GPUCB, OFUL, LinUCB
from onlinrel_jax.policies.logistic import Logistic
from onlinrel_jax.policies.onlinrel import OnLinRel
from onlinrel_jax.policies.staged import SupLinRel, SupLinUCB
from onlinrel_jax.policies.thompson import LangevinTS, LinTS
from onlinrel_jax.policies.uniform import Uniform
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.search.grid import grid
from onlinrel_jax.search.tuning import tune
from onlinrel_jax.study.study import Study

__all__ = [
    "GPUCB",
    "OFUL",
    "Agent",
    "ArrayBandit",
    "Bounds",
    "Choice",
    "ClassificationBandit",
    "DiscountedLinUCB",
    "Environment",
    "EpsilonGreedy",
    "Feedback",
    "Greedy",
    "IndexPolicy",
    "LangevinTS",
    "LinRel",
    "LinTS",
    "LinUCB",
    "LinearBandit",
    "LoggedBandit",
    "Logistic",
    "Offer",
    "OnLinRel",
    "OnLinRelError",
    "OptimisticPolicy",
    "PerArm",
    "Policy",
    "PolicyWarning",
    "Problem",
    "Round",
    "SettingError",
    "SimulationError",
    "SlidingWindowLinUCB",
    "SquareCB",
    "Study",
    "SupLinRel",
    "SupLinUCB",
    "Uniform",
    "__version__",
    "any_run",
    "band",
    "best_arm",
    "coefficients",
    "compare",
    "estimate_c",
    "export_log",
    "figure2_policies",
    "grid",
    "load",
    "plot_bound",
    "plot_coefficients",
    "plot_differences",
    "plot_figure2",
    "plot_heatmap",
    "plot_regret",
    "plot_sweep",
    "random",
    "regret_bound",
    "report",
    "save",
    "simulate",
    "summarize",
    "tune",
]
