"""Everything public is named here, and the package passes it on."""

from onlinrel_jax.agent.agent import Agent
from onlinrel_jax.agent.memory import Decision
from onlinrel_jax.analysis.files import load, save
from onlinrel_jax.analysis.paper_table import PaperTable, paper_table
from onlinrel_jax.analysis.plots.curves import plot_regret
from onlinrel_jax.analysis.plots.distributions import plot_distribution
from onlinrel_jax.analysis.plots.intervals import plot_intervals
from onlinrel_jax.analysis.plots.styles import set_styles
from onlinrel_jax.analysis.plots.sweeps import plot_differences, plot_heatmap, plot_sweep
from onlinrel_jax.analysis.plots.values import plot_values
from onlinrel_jax.analysis.report import report
from onlinrel_jax.analysis.statistics.bands import band
from onlinrel_jax.analysis.statistics.tables import compare, summarize
from onlinrel_jax.backend.disk_cache import cache_compilations
from onlinrel_jax.core import random
from onlinrel_jax.core.batching import any_run
from onlinrel_jax.core.composition import Composed
from onlinrel_jax.core.environment import Environment, Outcome, Round
from onlinrel_jax.core.errors import OnLinRelError, PolicyWarning, SettingError, SimulationError
from onlinrel_jax.core.games import Seen, Slots
from onlinrel_jax.core.metric import Latest, Metric, Step, SumMetric
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.normal import Normal
from onlinrel_jax.core.parts import Part
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import (
    Bounds,
    Choice,
    Feedback,
    IndexPolicy,
    Learner,
    Offer,
    OptimisticPolicy,
    Policy,
    Problem,
    best_arm,
)
from onlinrel_jax.core.rule import Belief, IndexRule, Rule
from onlinrel_jax.core.state import SavedState
from onlinrel_jax.core.version import __version__
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.engine.game import Game
from onlinrel_jax.environments.array import ArrayBandit
from onlinrel_jax.environments.classification import ClassificationBandit
from onlinrel_jax.environments.games import *  # noqa: F403
from onlinrel_jax.environments.linear import LinearBandit
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.environments.ratings import RatingsBandit
from onlinrel_jax.environments.reactive import Corrupted, Tiring
from onlinrel_jax.environments.standard import (
    CosineBandit,
    EndOfOptimism,
    HardBestArm,
    Heteroscedastic,
    SharedContext,
    SparseBandit,
)
from onlinrel_jax.metrics.violations import Violations
from onlinrel_jax.offline.export import export_log
from onlinrel_jax.offline.values import compare_values, estimate_value
from onlinrel_jax.papers.bound import plot_bound, regret_bound
from onlinrel_jax.papers.coefficients import coefficients, plot_coefficients
from onlinrel_jax.papers.condition import estimate_c
from onlinrel_jax.papers.figure2 import figure2_policies, plot_figure2
from onlinrel_jax.policies import *  # noqa: F403
from onlinrel_jax.policies.balancing import RegretBalancing
from onlinrel_jax.policies.catalog import POLICIES as _POLICIES
from onlinrel_jax.policies.forced import ForcedSampling
from onlinrel_jax.policies.games import *  # noqa: F403
from onlinrel_jax.policies.learners.gradient import LogisticGradient
from onlinrel_jax.policies.learners.hybrid import HybridRidge
from onlinrel_jax.policies.learners.kernel import KernelRidge
from onlinrel_jax.policies.learners.logistic import LogisticFit, OnlineLaplace
from onlinrel_jax.policies.learners.ridge import Ridge
from onlinrel_jax.policies.rules.exploration import Epsilon, InverseGap
from onlinrel_jax.policies.rules.indices import Optimism, RandomOptimism, Sampling
from onlinrel_jax.policies.rules.information import InformationDirected
from onlinrel_jax.policies.staged import Staged
from onlinrel_jax.policies.steering import Floor, Opening, TopTwo
from onlinrel_jax.policies.stopping import UntilCertain
from onlinrel_jax.policies.switching import RarelySwitching
from onlinrel_jax.policies.warm_start import WarmStart
from onlinrel_jax.runtime.inspection import inspect_instance, inspect_run
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.runtime.states import saved_state
from onlinrel_jax.search.grid import grid
from onlinrel_jax.search.picking import Picked, pick_best
from onlinrel_jax.search.tuning import Tuned, tune
from onlinrel_jax.search.worst_case import WorstCase, worst_case
from onlinrel_jax.study.catalog import GAMES as _GAMES
from onlinrel_jax.study.study import Study
from onlinrel_jax.trials.arms import estimate_arms
from onlinrel_jax.trials.planning import TrialPlan, plan_trial

__all__ = [
    "Agent",
    "ArrayBandit",
    "Belief",
    "Bounds",
    "Choice",
    "ClassificationBandit",
    "Composed",
    "Corrupted",
    "CosineBandit",
    "Decision",
    "EndOfOptimism",
    "Environment",
    "Epsilon",
    "Feedback",
    "Floor",
    "ForcedSampling",
    "Game",
    "HardBestArm",
    "Heteroscedastic",
    "HybridRidge",
    "IndexPolicy",
    "IndexRule",
    "InformationDirected",
    "InverseGap",
    "KernelRidge",
    "Latest",
    "Learner",
    "LinearBandit",
    "LoggedBandit",
    "LogisticFit",
    "LogisticGradient",
    "Metric",
    "Need",
    "Normal",
    "Offer",
    "OnLinRelError",
    "OnlineLaplace",
    "Opening",
    "Optimism",
    "OptimisticPolicy",
    "Outcome",
    "PaperTable",
    "Part",
    "PerArm",
    "Picked",
    "Policy",
    "PolicyWarning",
    "Problem",
    "RandomOptimism",
    "RarelySwitching",
    "RatingsBandit",
    "RegretBalancing",
    "Ridge",
    "Round",
    "Rule",
    "Sampling",
    "SavedState",
    "Seen",
    "SettingError",
    "SharedContext",
    "SimulationError",
    "Slots",
    "SparseBandit",
    "Staged",
    "Step",
    "Study",
    "SumMetric",
    "Tiring",
    "TopTwo",
    "TrialPlan",
    "Tuned",
    "UntilCertain",
    "Violations",
    "WarmStart",
    "WorstCase",
    "Wrapper",
    "__version__",
    "any_run",
    "band",
    "best_arm",
    "cache_compilations",
    "coefficients",
    "compare",
    "compare_values",
    "estimate_arms",
    "estimate_c",
    "estimate_value",
    "export_log",
    "figure2_policies",
    "grid",
    "inspect_instance",
    "inspect_run",
    "load",
    "paper_table",
    "pick_best",
    "plan_trial",
    "plot_bound",
    "plot_coefficients",
    "plot_differences",
    "plot_distribution",
    "plot_figure2",
    "plot_heatmap",
    "plot_intervals",
    "plot_regret",
    "plot_sweep",
    "plot_values",
    "random",
    "regret_bound",
    "report",
    "save",
    "saved_state",
    "set_styles",
    "simulate",
    "summarize",
    "tune",
    "worst_case",
]
__all__ += [*_POLICIES, *_GAMES]
