"""Notices an agent that is used on a problem which its policy cannot learn."""

import warnings

import numpy as np

from onlinrel_jax.core.errors import PolicyWarning, SettingError
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Policy

_ROUNDS_ALIKE = 5


def rounds_alike(policy: Policy, features: np.ndarray, before: int) -> int:
    """How many rounds on end have shown all arms the same features, with these [rounds, arms, dim].

    It warns when there come to be too many for one model.
    """
    count = before
    for shown in features:
        alike = len(shown) > 1 and shown.any() and (shown == shown[0]).all()
        count = count + 1 if alike else 0
        if count == _ROUNDS_ALIKE and _needs_copies(policy):
            warnings.warn(
                f"all arms have shown the same features for {_ROUNDS_ALIKE} rounds, and one model "
                "cannot tell them apart: pass ol.PerArm(policy), as simulate does on a table; or, "
                "if the policy tells arms apart by itself, let its wrap_learner return self",
                PolicyWarning,
                stacklevel=4,
            )
    return count


def _needs_copies(policy: Policy) -> bool:
    try:
        return policy.wrap_learner(PerArm) is not policy
    except SettingError:  # `PerArm` would refuse it, and say what to do.
        return True
