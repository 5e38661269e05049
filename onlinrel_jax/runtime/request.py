"""Checks the arguments of `simulate`, and puts each in one form."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import MAX_COUNT, as_count, check_flag, check_kind, check_not_traced
from onlinrel_jax.core.component import describe
from onlinrel_jax.core.defaults import FLOAT32, DefaultNumber, DefaultText
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Metric
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.precision import LONGEST_FLOAT32_HORIZON, dtype_name, precision
from onlinrel_jax.core.probabilities import SAMPLES
from onlinrel_jax.core.result import HISTORY, STOPPED_AFTER
from onlinrel_jax.engine.admission import admitted
from onlinrel_jax.metrics.catalog import metrics_for, traces_for
from onlinrel_jax.metrics.history import history_of
from onlinrel_jax.metrics.ledgers import Ledger, ledger_of
from onlinrel_jax.runtime.columns import Column
from onlinrel_jax.runtime.curves import Curves
from onlinrel_jax.runtime.summary import Summary
from onlinrel_jax.vetting.mistakes import explaining

POINTS = DefaultNumber(200)


@dataclass(frozen=True)
class Request:
    """What to simulate, and what to keep of it. The fields are the arguments of `simulate`."""

    policies: dict[str, Policy]  # As they are played.
    described: dict[str, Any]  # As a result records them.
    environment: Environment
    horizon: int
    instances: Sequence[int]
    seeds: Sequence[int]
    root_seed: int
    record: int | Sequence[int]
    traces: Sequence[str]
    summary: bool
    dtype: str
    dtype_is_given: bool
    ledger: Ledger
    metrics: dict[str, Metric]  # All that is recorded: the sums, the traces and those asked for.
    until: int
    history: Sequence[str] = ()  # The names of its metrics.
    played: int = 0  # Before this request, by the one that it resumes.
    columns: dict[str, Column] = field(default_factory=dict)  # A `Simulation` fills them in.

    @classmethod
    def checked(
        cls,
        policies: Any,
        environment: Any,
        horizon: Any,
        instances: Any = 1,
        seeds: Any = 1,
        root_seed: Any = 0,
        record: Any = POINTS,
        traces: Any = (),
        summary: Any = False,
        dtype: Any = FLOAT32,
        metrics: Any = (),
        until: Any = None,
        history: Any = False,
        samples: int = SAMPLES,
    ) -> "Request":
        check_kind("environment", environment, Environment)
        horizon = as_count("horizon", horizon)
        traces = traces if _is_many(traces) else [traces]
        given, ledger = with_labels(policies), ledger_of(environment)
        check_not_traced(given, environment, metrics)
        check_flag("history", history)
        with precision(dtype_name(dtype, horizon)), explaining():
            policies = admitted(given, environment, horizon)
            kept = history_of(environment, samples) if history else {}
        if environment.arms_share_features():
            given = {k: x if isinstance(x, PerArm) else PerArm(x) for k, x in given.items()}
        traced = traces_for(traces, policies.values(), ledger)
        asked = metrics_for(metrics, policies.values(), ledger)
        counter = ledger.counters if any(x.can_stop() for x in policies.values()) else {}
        if both := traced.keys() & asked.keys():
            raise SettingError(f"{min(both)!r} names both a trace and a metric")
        check_flag("summary", summary)
        if summary and len(traces):
            raise SettingError("traces cannot be kept with summary, which keeps no run's curve")
        if history:
            _check_history(summary, record, horizon, {*traced, *asked})
            record = horizon
        if summary:
            ledger.check_summary()
        return cls(
            policies=policies,
            described=describe(given),
            environment=environment,
            horizon=horizon,
            instances=_indices("instances", instances),
            seeds=_indices("seeds", seeds),
            root_seed=as_count("root_seed", root_seed, least=0, most=2**64 - 1),
            record=(
                _distinct("record", record, least=1, most=horizon)
                if _is_many(record)
                else min(as_count("record", record), horizon)
            ),
            traces=list(traced),
            summary=bool(summary),
            dtype=dtype_name(dtype, horizon),
            dtype_is_given=not isinstance(dtype, DefaultText),
            ledger=ledger,
            metrics={**ledger.sums, **traced, **asked, **kept, **counter},
            history=list(kept),
            until=horizon if until is None else as_count("until", until, most=horizon),
        )

    @property
    def runs(self) -> int:
        return len(self.instances) * len(self.seeds)

    @property
    def points(self) -> int:
        """How many `rounds` there are, give or take the last, found without listing them."""
        return self.record if isinstance(self.record, int) else len(self.record)

    @property
    def asked_metrics(self) -> dict[str, Metric]:
        others = {*self.ledger.sums, *self.traces, *self.history, STOPPED_AFTER}
        return {name: metric for name, metric in self.metrics.items() if name not in others}

    @property
    def keeper(self) -> type[Curves]:
        return Summary if self.summary else Curves

    def rounds(self) -> np.ndarray:
        """The recorded rounds that this request plays. The last is always `until`."""
        rounds = self.recorded_rounds()
        return np.append(rounds[(rounds > self.played) & (rounds < self.until)], self.until)

    def recorded_rounds(self) -> np.ndarray:
        """That many evenly spaced rounds, or the given ones. The last is always the horizon."""
        if isinstance(self.record, int):
            return np.arange(1, self.record + 1, dtype=np.int64) * self.horizon // self.record
        return np.union1d(self.record, [self.horizon])

    def curve_bytes(self, points: int) -> int:
        """The size of one run's curves, for all policies. At least that, before any trace."""
        sizes = [x.bytes for x in self.columns.values()] or [4] * len(self.metrics)
        return len(self.policies) * points * sum(sizes)

    def result_bytes(self, points: int) -> int:
        return self.curve_bytes(self.keeper.numbers(self.runs, points))

    def warn_of_drift(self) -> None:
        if self.dtype == "float32" and self.horizon > LONGEST_FLOAT32_HORIZON:
            warnings.warn(
                f"past {LONGEST_FLOAT32_HORIZON:,} rounds, float32 rounds off much of what a "
                "round adds to a policy's state: use dtype float64",
                stacklevel=4,
            )


def with_labels(policies: Any) -> dict[str, Policy]:
    """Policies by label. Without labels, each takes the name of its class."""
    if not isinstance(policies, Mapping):
        listed = policies if isinstance(policies, list | tuple) else [policies]
        for policy in listed:
            check_kind("each of policies", policy, Policy)
        policies = {type(policy).__name__: policy for policy in listed}
        if len(policies) < len(listed):
            raise SettingError("policies holds two of one class: label them, as {label: policy}")
    if not policies:
        raise SettingError("policies is empty")
    for label, policy in policies.items():
        if not (isinstance(label, str) and label):
            raise SettingError(f"the labels of policies must be text, not {label!r}")
        check_kind(f"policies[{label!r}]", policy, Policy)
    return dict(policies)


def _check_history(summary: bool, record: Any, horizon: int, names: set[str]) -> None:
    if summary:
        raise SettingError("history cannot be kept with summary, which keeps no run's curve")
    if not isinstance(record, DefaultNumber) and (_is_many(record) or record != horizon):
        raise SettingError("history keeps every round, so leave record out")
    if taken := names & HISTORY.keys() - {"arm"}:
        raise SettingError(f"history uses the name {min(taken)!r}: give your metric another")


def _indices(name: str, value: Any) -> Sequence[int]:
    """A count, or explicit indices. Ranges stay lazy until the request is known to fit."""
    if not _is_many(value):
        return range(as_count(name, value))
    return _distinct(name, value, least=0, most=MAX_COUNT)


def _is_many(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _distinct(name: str, values: Any, *, least: int, most: int) -> Sequence[int]:
    def checked(value: Any) -> int:
        return as_count(f"each of {name}", value, least=least, most=most)

    if isinstance(values, range) and values:
        checked(values[0]), checked(values[-1])
        return values
    listed = [checked(value) for value in values]
    if not listed:
        raise SettingError(f"{name} is empty")
    if len(set(listed)) < len(listed):
        raise SettingError(f"{name} repeats a value")
    return listed
