"""Asks the policies for their warnings at the end of each run, and reports them.

It is a program of its own, so that the rounds pay nothing for it.
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from onlinrel_jax.core.errors import PolicyWarning, SettingError
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine import protocol
from onlinrel_jax.engine.packing import Packed
from onlinrel_jax.engine.step import Player, Run, Setup

# The array [policy, instance, seed] with a bit for each warning. No trace can have its name.
RAISED = "/raised"
_MOST_WARNINGS = 31
_NOTABLE_SHARE = 0.05  # Among a million runs, a few will show any symptom by chance.


def earlier_round(horizon: int) -> int:
    """The round after which a policy's earlier state is kept."""
    return horizon // 4


def needs_review(setup: Setup) -> bool:
    return any(group.first_member().warnings() for group in setup.groups)


def review_tile(
    setup: Setup, earlier: list[Player], runs: Run, horizon: Array
) -> Int[Array, "runs policies"]:
    return jax.vmap(lambda then, run: review_run(setup, then, run, horizon))(earlier, runs)


def review_run(setup: Setup, earlier: list[Player], run: Run, horizon: Array) -> Array:
    def review(packed: Packed, then: Player, now: Player) -> Array:
        offer = setup.source.last_offer(run.world(setup), now.place, horizon)
        offer = protocol.shown_to(packed.unpack(), offer, offer.variances)
        symptoms = protocol.symptoms(packed.unpack(), then.state, now.state, offer)
        if len(symptoms) > _MOST_WARNINGS:
            most = f"at most {_MOST_WARNINGS} warnings"
            raise SettingError(f"a policy can have {most}, not {len(symptoms)}")
        bits = (jnp.where(flag, jnp.int32(1 << bit), 0) for bit, flag in enumerate(symptoms))
        raised = sum(bits, jnp.int32(0))
        return raised if now.ended is None else jnp.where(now.ended, 0, raised)

    groups = zip(setup.groups, earlier, run.players, strict=True)
    return jnp.concatenate([jax.vmap(review, axis_size=x[0].count)(*x) for x in groups])


def findings(policies: Mapping[str, Policy], raised: np.ndarray) -> str:
    """The warnings that a notable share of some policy's runs raised, as JSON."""
    found = [
        {"policy": label, "runs": count, "of": own.size, "message": message}
        for (label, policy), own in zip(policies.items(), raised, strict=True)
        for bit, message in enumerate(policy.warnings())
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
