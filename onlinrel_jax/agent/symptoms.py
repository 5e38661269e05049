"""Refuses to let an agent go on with a problem that its policy cannot learn."""

import numpy as np

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Policy

_ROUNDS_ALIKE = 5
_HAVE_DIFFERED = -1


def rounds_alike(policy: Policy, features: np.ndarray, before: int) -> int:
    """How many rounds have shown all arms the same features, with these [rounds, arms, dim].

    It refuses too many for one model, unless some round has told the arms apart.
    """
    if before == _HAVE_DIFFERED or (features != features[:, :1]).any():
        return _HAVE_DIFFERED
    count = before + int(features.any((1, 2)).sum()) * (features.shape[1] > 1)
    if count >= _ROUNDS_ALIKE and _needs_copies(policy):
        raise SettingError(
            f"all arms have shown the same features in all {count} rounds, and one model cannot "
            "tell them apart: pass ol.PerArm(policy), as simulate does on a table; or, if the "
            "policy tells arms apart by itself, let its wrap_learner return self"
        )
    return count


def _needs_copies(policy: Policy) -> bool:
    try:
        return policy.wrap_learner(PerArm) is not policy
    except SettingError:  # `PerArm` would refuse it, and say what to do.
        return True
