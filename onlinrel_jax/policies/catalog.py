"""The built-in classes by name, for study files and saved agents."""

from onlinrel_jax.core.component import classes_in
from onlinrel_jax.core.composition import Composed
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.policies.balancing import RegretBalancing
from onlinrel_jax.policies.forced import ForcedSampling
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

POLICIES = classes_in("onlinrel_jax.policies")
GAME_POLICIES = classes_in("onlinrel_jax.policies.games")
_LEARNERS = Ridge, HybridRidge, KernelRidge, LogisticFit, OnlineLaplace, LogisticGradient
_RULES = Optimism, RandomOptimism, Sampling, InformationDirected, Epsilon, InverseGap
_WRAPPERS = (
    Staged,
    ForcedSampling,
    RarelySwitching,
    PerArm,
    UntilCertain,
    WarmStart,
    RegretBalancing,
    Floor,
    TopTwo,
    Opening,
)
PARTS: dict[str, type] = {x.__name__: x for x in (Composed, *_LEARNERS, *_RULES, *_WRAPPERS)}
