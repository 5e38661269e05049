"""What is judged on a log. Each kind of target gives every arm's probability in some rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onlinrel_jax.agent.agent import Agent
from onlinrel_jax.core.checks import check_kind, shown
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.parts import needs_of
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.engine.copying import copied
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.offline.folds import Fold, in_blocks
from onlinrel_jax.offline.positions import OfRows, each_at_its_place, in_order_of_log
from onlinrel_jax.offline.ranking import at_place


class Ready(NamedTuple):
    probabilities: OfRows
    learnt_from: Any = ()  # Rows.


Target = Callable[[Fold], Ready]

_DTYPE = "float64"  # A log may be longer than float32 can learn from.
_ROUNDING = 5e-3


def as_target(given: Any, log: LoggedBandit, samples: int, seed: int) -> Target:
    if isinstance(given, Agent):
        _check_agent(given, log)
        asked = _ranking(given, log, samples, seed)
        return lambda fold: Ready(asked)
    if isinstance(given, Policy | type):
        check_kind("policy", given, Policy)
        policy = _fitting(given, log)  # type: ignore[arg-type]
        return _learning(policy, log, samples, seed)
    table = _checked_array(given, log)
    return lambda fold: Ready(lambda rows: table[rows] / table[rows].sum(1, float, keepdims=True))


def _learning(policy: Policy, log: LoggedBandit, samples: int, seed: int) -> Target:
    latest: list[Any] = [None, None]

    def ready(fold: Fold) -> Ready:
        if not np.array_equal(rows := fold.for_policy, latest[0]):
            agent = _taught(policy, log, rows, seed)
            learns = bool(agent.saved_state().arrays)
            latest[:] = rows, Ready(_ranking(agent, log, samples, seed), rows if learns else ())
        return latest[1]

    return ready


def _ranking(agent: Agent, log: LoggedBandit, samples: int, seed: int) -> OfRows:
    places = range(log.positions.length)
    if len(places) > 1 and Need.ALL_ARMS in needs_of(agent.policy):
        raise SettingError(f"{Need.ALL_ARMS.message(agent.policy)}, so it cannot fill a list")
    return each_at_its_place(log, [_asked(at_place(agent, x), log, samples, seed) for x in places])


def _asked(agent: Agent, log: LoggedBandit, samples: int, seed: int) -> OfRows:
    def probabilities(rows: np.ndarray) -> np.ndarray:
        offered = None if log.offered is None else log.offered[rows]
        own_seed = (seed + int(rows[0])) % 2**30  # No two blocks may share their draws.
        return agent.probabilities_many(
            log.features_of(rows), offered, samples=samples, seed=own_seed
        )

    return probabilities


def _taught(policy: Policy, log: LoggedBandit, rows: np.ndarray, seed: int) -> Agent:
    dim = len(log.record["features"])
    agent = Agent(policy, dim, log.arms, len(rows) + 1, seed=seed, dtype=_DTYPE)
    if agent.saved_state().arrays:
        if not len(rows):
            raise SettingError("a policy that learns needs 3 folds or more")
        for block in in_blocks(rows, log):
            agent.observe_many(log.features_of(block), log.rewards[block], log.played[block])
    return agent


def _fitting(policy: Policy, log: LoggedBandit) -> Policy:
    """The policy as `simulate` would play it on this log."""
    for need in log.unmet_needs() & needs_of(policy):
        raise SettingError(f"{need.message(policy)}, which this log does not have")
    return policy.wrap_learner(copied) if log.arms_share_features() else policy


def _check_agent(agent: Agent, log: LoggedBandit) -> None:
    names = log.record["features"]
    if (agent.dim, agent.arms) != (len(names), log.arms):
        raise SettingError(
            f"the agent has dim={agent.dim} and arms={agent.arms}, and the log has {log.arms} arms "
            f"and the {len(names)} feature(s) {shown(names)}"
        )
    if (steps := log.notes.unasked_rescaling) and names != ["intercept"]:
        off, on = (", ".join(f"{step}={x}" for step in steps) for x in (False, True))
        raise SettingError(
            f"the log's features went through {' and '.join(steps)}, and the agent may have learnt "
            f"from raw ones: if so, make the log with {off}; if it learnt from rescaled ones, "
            f"with {on}"
        )


def _checked_array(given: Any, log: LoggedBandit) -> np.ndarray:
    """It is not copied, since it may be as large as the log."""
    table, shape = np.asarray(in_order_of_log("policy", given, log)), (len(log.played), log.arms)
    if table.dtype.kind not in "biuf" or table.shape not in (shape, shape[1:]):
        raise SettingError(
            "policy must be a policy, an Agent, 'logged', or the probabilities of all arms, as an "
            f"array [rows={shape[0]}, arms={shape[1]}] or [arms={shape[1]}]"
            + _by_position(log, table.ndim)
        )
    table = np.broadcast_to(table, shape)
    if (wrong := ~((table.min(1) >= 0) & (abs(table.sum(1) - 1) <= _ROUNDING))).any():
        raise SettingError(
            f"the probabilities in row {wrong.argmax()} must be at least 0 and add up to 1"
        )
    if log.offered is not None and (wrong := ((table > 0) & ~log.offered).any(1)).any():
        raise SettingError(f"the probabilities in row {wrong.argmax()} play an arm not on offer")
    return table


def _by_position(log: LoggedBandit, axes: int) -> str:
    if log.positions.labels:
        return f", either of which may have a last axis [positions={log.positions.length}]"
    return ". Those for each position need a log that is made with position" * (axes == 3)
