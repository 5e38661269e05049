"""The built-in classes by name, for study files and saved agents."""

import importlib

from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.rule import Composed
from onlinrel_jax.policies.learners.ridge import Ridge
from onlinrel_jax.policies.rules.exploration import Epsilon, InverseGap
from onlinrel_jax.policies.rules.indices import Optimism, Sampling
from onlinrel_jax.policies.staged import Staged
from onlinrel_jax.policies.stopping import UntilCertain
from onlinrel_jax.policies.warm_start import WarmStart

_NAMES = vars(importlib.import_module("onlinrel_jax.policies"))
POLICIES: dict[str, type] = {k: x for k, x in _NAMES.items() if isinstance(x, type)}
_PARTS = Composed, Ridge, Optimism, Sampling, Epsilon, InverseGap, Staged
PARTS: dict[str, type] = {x.__name__: x for x in (*_PARTS, PerArm, UntilCertain, WarmStart)}
