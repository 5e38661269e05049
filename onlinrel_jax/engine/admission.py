"""Makes policies fit an environment, or refuses them with the cause."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import jax

from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.overrides import is_overridden
from onlinrel_jax.core.parts import family, name_of, needs_of, unstacked
from onlinrel_jax.core.policy import Learner, Policy
from onlinrel_jax.core.precision import as_jax
from onlinrel_jax.engine import keys, protocol
from onlinrel_jax.engine.copying import copied
from onlinrel_jax.engine.locating import has_loose_parts, located


def admitted(
    policies: Mapping[str, Policy], environment: Environment, horizon: int
) -> dict[str, Policy]:
    """Each as it is played: with a model for each arm, if all arms show the same features."""
    environment.check_horizon(horizon)
    if environment.log() and (environment.reacts() or environment.responds()):
        raise SettingError("environment is a log, which cannot react or respond")
    check_needs(policies, environment, environment.unmet_needs())
    if environment.arms_share_features():
        policies = {label: x.wrap_learner(copied) for label, x in policies.items()}

    def some_problem(key: Any) -> Any:
        own = as_jax(environment)
        return protocol.problem(own, protocol.instance(own, key, key), horizon)

    problem = cache(lambda: jax.eval_shape(lambda: some_problem(keys.trial_key())))
    for part in (x for policy in policies.values() for x in family(policy)):
        if is_overridden(part, "check_problem"):
            part.check_problem(problem())
    return {k: located(x, problem()) if has_loose_parts(x) else x for k, x in policies.items()}


def check_needs(policies: Mapping[str, Policy], environment: Environment, unmet: set[Need]) -> None:
    for label, policy in policies.items():
        for need in filter((unmet & needs_of(policy)).__contains__, Need):
            where, cause = type(environment).__name__, need.message(_bearer(policy, need))
            raise SettingError(f"policy {label!r} cannot play this {where}: {cause}")


def _bearer(learner: Learner, need: Need) -> str:
    """The name of the innermost of the user's settings that has it."""
    held = (x for own in learner.held() for x in unstacked(own) if need in needs_of(x))
    return _bearer(inner, need) if (inner := next(held, None)) else name_of(learner)
