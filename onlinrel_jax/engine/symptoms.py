"""Reports the warnings that policies give at the end of their runs."""

import json
import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from onlinrel_jax.core.errors import PolicyWarning, SettingError
from onlinrel_jax.core.parts import warnings_of
from onlinrel_jax.core.policy import Policy

# The array [policy, instance, seed] with a bit for each warning. No trace can have its name.
RAISED = "/raised"
_MOST_WARNINGS = 31
_NOTABLE_SHARE = 0.05  # Among a million runs, a few will show any symptom by chance.


def earlier_round(horizon: int) -> int:
    """The round after which a policy's earlier state is kept."""
    return horizon // 4


def as_bits(flags: Bool[Array, " warnings"]) -> Int[Array, ""]:
    if len(flags) > _MOST_WARNINGS:
        raise SettingError(f"a policy can have at most {_MOST_WARNINGS} warnings, not {len(flags)}")
    return (flags << jnp.arange(len(flags), dtype=jnp.int32)).sum(dtype=jnp.int32)


def findings(policies: Mapping[str, Policy], raised: np.ndarray) -> str:
    """The warnings that a notable share of some policy's runs raised, as JSON."""
    found = [
        {"policy": label, "runs": count, "of": own.size, "message": message}
        for (label, policy), own in zip(policies.items(), raised, strict=True)
        for bit, message in enumerate(warnings_of(policy) if own.any() else ())
        if (count := int((own >> bit & 1).sum())) >= _NOTABLE_SHARE * own.size
    ]
    return json.dumps(found)


def warn_of(findings_by_place: Mapping[str, str]) -> None:
    """Give each message once, however many policies and environments of a sweep raised it."""
    cases: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for place, found in findings_by_place.items():
        for finding in json.loads(found):
            cases[finding["message"]].append((place, finding))
    for message, ((place, first), *others) in cases.items():
        where = f"policy {first['policy']!r}{place and ' at '}{place}"
        more = f", and {len(others):,} more in the result's 'warnings'" if others else ""
        runs = f"{first['runs']:,} of {first['of']:,} runs"
        warnings.warn(f"{where}, in {runs}{more}: {message}", PolicyWarning, stacklevel=3)
